# Recorded under a real kubelet by `UPDATE_GOLDEN=1 tests/run corpus::on_a_vm`. Do not edit.
labels-follow-the-pod:
  status:
    phase: Succeeded
    conditions:
      ContainersReady: False (PodCompleted)
      Initialized: True (PodCompleted)
      PodReadyToStartContainers: "False"
      PodScheduled: "True"
      Ready: False (PodCompleted)
    containers:
      main:
        state: terminated 0 (Completed)
        restartCount: 0
        ready: false
        started: false
  logs:
    main: |
      reading
      /data/labels 644 [pod="demo"
      tier="web"]
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
volume-follows-its-source:
  status:
    phase: Succeeded
    conditions:
      ContainersReady: False (PodCompleted)
      Initialized: True (PodCompleted)
      PodReadyToStartContainers: "False"
      PodScheduled: "True"
      Ready: False (PodCompleted)
    containers:
      main:
        state: terminated 0 (Completed)
        restartCount: 0
        ready: false
        started: false
  logs:
    main: |
      reading
      binary
      colour
      shape
      /data/colour 644 [blue]
      /colour 644 [red]
      COLOUR=red
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
