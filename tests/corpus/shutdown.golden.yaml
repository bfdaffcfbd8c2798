# Recorded under a real kubelet by `UPDATE_GOLDEN=1 tests/run corpus::on_a_vm`. Do not edit.
active-deadline-gives-grace:
  status:
    phase: Failed (DeadlineExceeded) Pod was active on the node longer than the specified deadline
    conditions:
      ContainersReady: False (PodFailed)
      Initialized: "True"
      PodReadyToStartContainers: "False"
      PodScheduled: "True"
      Ready: False (PodFailed)
    containers:
      main:
        state: terminated 0 (Completed)
        restartCount: 0
        ready: false
        started: false
  logs:
    main: |
      idle
      stopped in good order
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
  - Normal DeadlineExceeded Pod was active on the node longer than the specified deadline
  - Normal Killing Stopping container main
containers-stop-together:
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
      other:
        state: terminated 0 (Completed)
        restartCount: 0
        ready: false
        started: false
  logs:
    main: |
      idle
    other: |
      up
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
  - "Normal Created Created container: other"
  - Normal Started Started container other
  - Normal Killing Stopping container main
  - Normal Killing Stopping container other
deleted-during-init:
  status:
    phase: Failed
    conditions:
      ContainersReady: False (PodFailed)
      Initialized: "False (ContainersNotInitialized) containers with incomplete status: [first]"
      PodReadyToStartContainers: "False"
      PodScheduled: "True"
      Ready: False (PodFailed)
    containers:
      first:
        state: terminated 143 (Error)
        restartCount: 0
        ready: false
        started: false
      main:
        state: waiting (PodInitializing)
        restartCount: 0
        ready: false
        started: false
  logs:
    first: |
      idle
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: first"
  - Normal Started Started container first
  - Normal Killing Stopping container first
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
failure-on-sigterm:
  status:
    phase: Failed
    conditions:
      ContainersReady: False (PodFailed)
      Initialized: "True"
      PodReadyToStartContainers: "False"
      PodScheduled: "True"
      Ready: False (PodFailed)
    containers:
      main:
        state: terminated 143 (Error)
        restartCount: 0
        ready: false
        started: false
  logs:
    main: |
      idle
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
  - Normal Killing Stopping container main
grace-runs-out:
  status:
    phase: Failed
    conditions:
      ContainersReady: False (PodFailed)
      Initialized: "True"
      PodReadyToStartContainers: "False"
      PodScheduled: "True"
      Ready: False (PodFailed)
    containers:
      main:
        state: terminated 137 (Error)
        restartCount: 0
        ready: false
        started: false
  logs:
    main: |
      idle
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
  - Normal Killing Stopping container main
memory-limit:
  status:
    phase: Failed
    conditions:
      ContainersReady: False (PodFailed)
      Initialized: "True"
      PodReadyToStartContainers: "False"
      PodScheduled: "True"
      Ready: False (PodFailed)
    containers:
      main:
        state: terminated 137 (OOMKilled)
        restartCount: 0
        ready: false
        started: false
      starter:
        state: terminated 0 (Completed)
        restartCount: 0
        ready: false
        started: false
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
  - "Normal Created Created container: starter"
  - Normal Started Started container starter
sidecars-stop-last-first:
  status:
    phase: Succeeded
    conditions:
      ContainersReady: False (PodCompleted)
      Initialized: True (PodCompleted)
      PodReadyToStartContainers: "False"
      PodScheduled: "True"
      Ready: False (PodCompleted)
    containers:
      first:
        state: terminated 0 (Completed)
        restartCount: 0
        ready: false
        started: false
      main:
        state: terminated 0 (Completed)
        restartCount: 0
        ready: false
        started: false
      second:
        state: terminated 0 (Completed)
        restartCount: 0
        ready: false
        started: false
  logs:
    first: |
      up
      main
      second
      first
    main: |
      idle
    second: |
      up
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: first"
  - Normal Started Started container first
  - "Normal Created Created container: second"
  - Normal Started Started container second
  - "Normal Created Created container: main"
  - Normal Started Started container main
  - Normal Killing Stopping container first
  - Normal Killing Stopping container main
  - Normal Killing Stopping container second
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
sigterm-reaches-only-process-one:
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
      the parent got SIGTERM
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
  - Normal Killing Stopping container main
stop-signal-of-image:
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
      got SIGUSR1
  events:
  - Normal Pulled Container image "localhost/stopsignal:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
  - Normal Killing Stopping container main
within-memory-limit:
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
      16777216
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
