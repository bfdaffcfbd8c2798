# Recorded under a real kubelet by `UPDATE_GOLDEN=1 tests/run corpus::on_a_vm`. Do not edit.
empty-dir-size-limit:
  status:
    phase: "Failed (Evicted) Usage of EmptyDir volume \"data\" exceeds the limit \"1Mi\". "
    conditions:
      ContainersReady: False (PodFailed)
      Initialized: "True"
      PodReadyToStartContainers: "False"
      PodScheduled: "True"
      Ready: False (PodFailed)
    containers: {}
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
  - "Warning Evicted Usage of EmptyDir volume \"data\" exceeds the limit \"1Mi\". "
  - Normal Killing Stopping container main
  - Warning ExceededGracePeriod Container runtime did not kill the pod within specified grace period.
ephemeral-storage-limit:
  status:
    phase: "Failed (Evicted) Pod ephemeral local storage usage exceeds the total limit of containers 1Mi. "
    conditions:
      ContainersReady: False (PodFailed)
      Initialized: "True"
      PodReadyToStartContainers: "False"
      PodScheduled: "True"
      Ready: False (PodFailed)
    containers: {}
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
  - "Warning Evicted Pod ephemeral local storage usage exceeds the total limit of containers 1Mi. "
  - Normal Killing Stopping container main
  - Warning ExceededGracePeriod Container runtime did not kill the pod within specified grace period.
sigterm:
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
      idle
      got SIGTERM
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
  - Normal Killing Stopping container main
