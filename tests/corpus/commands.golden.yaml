# Recorded under a real kubelet by `UPDATE_GOLDEN=1 tests/run corpus::on_a_vm`. Do not edit.
args-replace-cmd:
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
      entrypoint one two words 
  events:
  - Normal Pulled Container image "localhost/entrypoint:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
args-without-entrypoint:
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
      only args
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
command-and-args:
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
      [one]
      [two words]
      []
      [*]
  events:
  - Normal Pulled Container image "localhost/entrypoint:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
command-drops-cmd:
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
      command
  events:
  - Normal Pulled Container image "localhost/entrypoint:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
command-expansion:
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
      [a]
      [aa]
      [$(A)]
      [$a]
      [$(UNKNOWN)]
      [$A]
      [$]
      [a$]
      [$(A]
      [$()]
      [$(FROM_IMAGE)]
      [$(A)]
      [$(HOSTNAME)]
  events:
  - Normal Pulled Container image "localhost/entrypoint:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
command-found-by-own-path:
  status:
    phase: Succeeded
    conditions:
      ContainersReady: False (PodCompleted)
      Initialized: True (PodCompleted)
      PodReadyToStartContainers: "False"
      PodScheduled: "True"
      Ready: False (PodCompleted)
    containers:
      install:
        state: terminated 0 (Completed)
        restartCount: 0
        ready: true
        started: false
      main:
        state: terminated 0 (Completed)
        restartCount: 0
        ready: false
        started: false
  logs:
    main: |
      found /shared/tool
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: install"
  - Normal Started Started container install
  - "Normal Created Created container: main"
  - Normal Started Started container main
command-missing:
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
        state: "terminated 128 (StartError) failed to create containerd task: failed to create shim task: OCI runtime create failed: runc create failed: unable to start container process: exec: \"no-such-program\": executable file not found in $PATH: unknown"
        restartCount: 0
        ready: false
        started: false
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - "Warning Failed Error: failed to create containerd task: failed to create shim task: OCI runtime create failed: runc create failed: unable to start container process: exec: \"no-such-program\": executable file not found in $PATH: unknown"
exec-streams:
  commands:
  - |
    out
    stderr: err
    exit status: 0
  - |
    stderr: command terminated with exit code 3
    exit status: 3
  - |
    INPUT
    exit status: 0
  - |
    $(HOSTNAME) $$
    exit status: 0
  status:
    phase: Running
    conditions:
      ContainersReady: "True"
      Initialized: "True"
      PodReadyToStartContainers: "True"
      PodScheduled: "True"
      Ready: "True"
    containers:
      main:
        state: running
        restartCount: 0
        ready: true
        started: true
  logs:
    main: |
      idle
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
exec-surroundings:
  commands:
  - |
    uid=1000(app) gid=1000(app) groups=29(audio),44(video),1000(app)
    /srv
    OWN=own
    FROM_IMAGE=image
    HOME=/home/app
    HOSTNAME=demo
    note
    parent 0
    exit status: 0
  status:
    phase: Running
    conditions:
      ContainersReady: "True"
      Initialized: "True"
      PodReadyToStartContainers: "True"
      PodScheduled: "True"
      Ready: "True"
    containers:
      main:
        state: running
        restartCount: 0
        ready: true
        started: true
  logs:
    main: |
      idle
  events:
  - Normal Pulled Container image "localhost/entrypoint:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
exit-code:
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
        state: terminated 42 (Error)
        restartCount: 0
        ready: false
        started: false
  logs:
    main: |
      failing
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
image-entrypoint-and-cmd:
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
      entrypoint cmd $(FROM_IMAGE)
  events:
  - Normal Pulled Container image "localhost/entrypoint:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
invalid-image-name:
  status:
    phase: Pending
    conditions:
      ContainersReady: "False (ContainersNotReady) containers with unready status: [main]"
      Initialized: "True"
      PodReadyToStartContainers: "True"
      PodScheduled: "True"
      Ready: "False (ContainersNotReady) containers with unready status: [main]"
    containers:
      main:
        state: "waiting (InvalidImageName) Failed to apply default image tag \"quay.io/ACME/op::v1\": couldn't parse image name \"quay.io/ACME/op::v1\": invalid reference format: repository name (ACME/op) must be lowercase"
        restartCount: 0
        ready: false
        started: false
  events:
  - "Warning InspectFailed Failed to apply default image tag \"quay.io/ACME/op::v1\": couldn't parse image name \"quay.io/ACME/op::v1\": invalid reference format: repository name (ACME/op) must be lowercase"
  - "Warning Failed Error: InvalidImageName"
log-options:
  commands:
  - |
    1
    2
    exit status: 0
  - |
    <time> 1
    exit status: 0
  - |
    stderr: Error from server (BadRequest): previous terminated container "main" in pod "demo" not found
    exit status: 1
  - |
    1
    2
    3
    4
    5
    no line breakexit status: 0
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
    main: |-
      1
      2
      3
      4
      5
      no line break
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
process-one:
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
      pid 1, parent 0, in /, umask 0022
      a signal without a handler is ignored
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
stdin-is-empty:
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
      cat ended with 0
      not a tty
      stdout is no terminal
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
stdin-once-ends-with-attach:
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
      cat ended with 0
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
stdin-stays-open:
  commands:
  - |
    still there
    exit status: 0
  status:
    phase: Running
    conditions:
      ContainersReady: "True"
      Initialized: "True"
      PodReadyToStartContainers: "True"
      PodScheduled: "True"
      Ready: "True"
    containers:
      main:
        state: running
        restartCount: 0
        ready: true
        started: true
  logs:
    main: |
      reading
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
tty:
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
      /dev/pts/0
      stdout is a terminal
      TERM=xterm
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
working-dir-is-created:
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
      /new/folder
      755
      755
      touch file: ok
  events:
  - Normal Pulled Container image "localhost/entrypoint:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
working-dir-of-image:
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
      /srv
      from the image
  events:
  - Normal Pulled Container image "localhost/entrypoint:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
