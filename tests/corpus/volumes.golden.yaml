# Recorded under a real kubelet by `UPDATE_GOLDEN=1 tests/run corpus::on_a_vm`. Do not edit.
config-map-items:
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
      deep
      renamed
      ..data/deep
      755
      755
      renamed 440 [red]
      deep/er/size 755 [large]
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
config-map-volume:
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
      ..<timestamp>
      ..data
      binary
      colour
      size
      ..data/colour
      ..<timestamp>
      777
      755
      binary 644 [bytes]
      colour 644 [red]
      size 644 [large]
      touch new: Read-only file system
      echo >colour: Read-only file system
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
downward-volume:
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
      name 400 [demo]
      labels 644 [pod="demo"
      tier="web"]
      note 644 [say "hi"
      again]
      sub/memory 644 [64]
      example.test/note="say \"hi\"\nagain"
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
empty-dir:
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
      777
      touch /shared/file: ok
      cp /bin/busybox /shared/true: ok
      /shared/true: ok
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
empty-dir-in-memory:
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
      tmpfs
      1777
      1024
      dd if=/dev/zero of=/data/big bs=1M count=2 status=none: No space left on device
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
host-path-directory-missing:
  status:
    phase: Pending
    conditions:
      ContainersReady: "False (ContainersNotReady) containers with unready status: [main]"
      Initialized: "True"
      PodReadyToStartContainers: "False"
      PodScheduled: "True"
      Ready: "False (ContainersNotReady) containers with unready status: [main]"
    containers:
      main:
        state: waiting (ContainerCreating)
        restartCount: 0
        ready: false
        started: false
  events:
  - "Warning FailedMount MountVolume.SetUp failed for volume \"data\" : hostPath type check failed: /var/corpus-missing is not a directory"
host-path-file-missing:
  status:
    phase: Pending
    conditions:
      ContainersReady: "False (ContainersNotReady) containers with unready status: [main]"
      Initialized: "True"
      PodReadyToStartContainers: "False"
      PodScheduled: "True"
      Ready: "False (ContainersNotReady) containers with unready status: [main]"
    containers:
      main:
        state: waiting (ContainerCreating)
        restartCount: 0
        ready: false
        started: false
  events:
  - "Warning FailedMount MountVolume.SetUp failed for volume \"data\" : hostPath type check failed: /var/corpus-missing is not a file"
host-path-is-created:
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
      /folder directory 755
      /file regular empty file 644
      note
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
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
memory-volume-takes-the-limit:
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
      65536
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
missing-config-map-volume:
  status:
    phase: Pending
    conditions:
      ContainersReady: "False (ContainersNotReady) containers with unready status: [main]"
      Initialized: "True"
      PodReadyToStartContainers: "False"
      PodScheduled: "True"
      Ready: "False (ContainersNotReady) containers with unready status: [main]"
    containers:
      main:
        state: waiting (ContainerCreating)
        restartCount: 0
        ready: false
        started: false
  events:
  - "Warning FailedMount MountVolume.SetUp failed for volume \"data\" : configmap \"settings\" not found"
missing-item:
  status:
    phase: Pending
    conditions:
      ContainersReady: "False (ContainersNotReady) containers with unready status: [main]"
      Initialized: "True"
      PodReadyToStartContainers: "False"
      PodScheduled: "True"
      Ready: "False (ContainersNotReady) containers with unready status: [main]"
    containers:
      main:
        state: waiting (ContainerCreating)
        restartCount: 0
        ready: false
        started: false
  events:
  - "Warning FailedMount MountVolume.SetUp failed for volume \"data\" : configmap references non-existent config key: missing"
missing-secret-item:
  status:
    phase: Pending
    conditions:
      ContainersReady: "False (ContainersNotReady) containers with unready status: [main]"
      Initialized: "True"
      PodReadyToStartContainers: "False"
      PodScheduled: "True"
      Ready: "False (ContainersNotReady) containers with unready status: [main]"
    containers:
      main:
        state: waiting (ContainerCreating)
        restartCount: 0
        ready: false
        started: false
  events:
  - "Warning FailedMount MountVolume.SetUp failed for volume \"data\" : references non-existent secret key: missing"
nested-mounts:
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
      /srv:
      deep
      outer

      /srv/deep/inner:
      binary
      colour
      size
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
optional-volumes:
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
      /no-map:
      ..<timestamp>
      ..data
      /no-secret:
      ..<timestamp>
      ..data
      /no-key:
      ..<timestamp>
      ..data
      b
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
projected-volume:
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
      binary
      colour
      name
      secret
      size
      token
      colour 444 [red]
      secret/password 400 [sesame]
      name 444 [demo]
      444
      ..
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
read-only-mount:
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
      text
      touch /view/new: Read-only file system
      rm -f /view/file: Read-only file system
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
secret-comes-late:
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
      /data/password 644 [sesame]
  events:
  - "Warning FailedMount MountVolume.SetUp failed for volume \"data\" : secret \"login\" not found"
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
secret-volume:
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
      ..<timestamp>
      ..data
      .hidden
      password
      1777
      password 400 [sesame]
      touch new: Read-only file system
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
sub-path-expr-unknown:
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
        state: waiting (CreateContainerConfigError) missing value for NOBODY
        restartCount: 0
        ready: false
        started: false
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Warning Failed Error: missing value for NOBODY"
sub-path-file:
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
      colour
      from-image
      /srv/colour 644 [red]
      /etc/private 644 [large]
      test -L /srv/colour: no
      echo >/srv/colour: Read-only file system
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
sub-path-folder:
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
      .
      ./a
      ./a/b
      ./a/b/file
      ./of-demo
      ./of-demo/file
      777
      777
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
token-volume:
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
      token 644
      ca.crt 644
      namespace 644 [token-volume]
      touch new: Read-only file system
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
unused-volume-is-not-needed:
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
      ran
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
