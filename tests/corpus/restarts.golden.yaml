# Recorded under a real kubelet by `UPDATE_GOLDEN=1 tests/run corpus::on_a_vm`. Do not edit.
always-restarts-a-success:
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
        lastState: terminated 0 (Completed)
        restartCount: 1
        ready: true
        started: true
  logs:
    main: |
      run 2
      test -e /tmp/old: no
      idle
    main (previous): |
      run 1
      test -e /tmp/old: no
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
changed-image-restarts:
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
        lastState: terminated 0 (Completed)
        restartCount: 1
        ready: true
        started: true
  logs:
    main: |
      FROM_IMAGE=image
      idle
    main (previous): |
      FROM_IMAGE=(unset)
      idle
      got SIGTERM
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
  - Normal Killing Container main definition changed, will be restarted
  - Normal Pulled Container image "localhost/entrypoint:1" already present on machine
crash-loop:
  status:
    phase: Running
    conditions:
      ContainersReady: "False (ContainersNotReady) containers with unready status: [main]"
      Initialized: "True"
      PodReadyToStartContainers: "True"
      PodScheduled: "True"
      Ready: "False (ContainersNotReady) containers with unready status: [main]"
    containers:
      main:
        state: waiting (CrashLoopBackOff) back-off <duration> restarting failed container=main pod=demo_crash-loop(<uid of demo>)
        lastState: terminated 1 (Error)
        ready: false
        started: false
  logs:
    main: |
      crashing
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
  - Warning BackOff Back-off restarting failed container main in pod demo_crash-loop(<uid of demo>)
ephemeral-container:
  status:
    phase: Running
    conditions:
      ContainersReady: "True"
      Initialized: "True"
      PodReadyToStartContainers: "True"
      PodScheduled: "True"
      Ready: "True"
    containers:
      debugger:
        state: terminated 3 (Error)
        restartCount: 0
        ready: false
        started: null
      main:
        state: running
        restartCount: 0
        ready: true
        started: true
  logs:
    debugger: |
      pid 1 on demo
      note
    main: |
      idle
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
  - "Normal Created Created container: debugger"
  - Normal Started Started container debugger
ephemeral-container-with-target:
  status:
    phase: Running
    conditions:
      ContainersReady: "True"
      Initialized: "True"
      PodReadyToStartContainers: "True"
      PodScheduled: "True"
      Ready: "True"
    containers:
      debugger:
        state: terminated 0 (Completed)
        restartCount: 0
        ready: false
        started: null
      main:
        state: running
        restartCount: 0
        ready: true
        started: true
  logs:
    debugger: |
      test $$ = 1: no
      grep -q idle /proc/1/cmdline: ok
    main: |
      idle
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
  - "Normal Created Created container: debugger"
  - Normal Started Started container debugger
init-container-fails-the-pod:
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
        state: terminated 3 (Error)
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
      failing
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: first"
  - Normal Started Started container first
init-container-is-retried:
  status:
    phase: Running
    conditions:
      ContainersReady: "True"
      Initialized: "True"
      PodReadyToStartContainers: "True"
      PodScheduled: "True"
      Ready: "True"
    containers:
      first:
        state: terminated 0 (Completed)
        restartCount: 1
        ready: true
        started: false
      main:
        state: running
        restartCount: 0
        ready: true
        started: true
  logs:
    first: |
      run 2
    main: |
      idle
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: first"
  - Normal Started Started container first
  - "Normal Created Created container: main"
  - Normal Started Started container main
init-container-is-running:
  commands:
  - |
    stderr: Error from server (BadRequest): container "main" in pod "demo" is waiting to start: PodInitializing
    exit status: 1
  status:
    phase: Pending
    conditions:
      ContainersReady: "False (ContainersNotReady) containers with unready status: [main]"
      Initialized: "False (ContainersNotInitialized) containers with incomplete status: [first second]"
      PodReadyToStartContainers: "True"
      PodScheduled: "True"
      Ready: "False (ContainersNotReady) containers with unready status: [main]"
    containers:
      first:
        state: running
        restartCount: 0
        ready: false
        started: true
      main:
        state: waiting (PodInitializing)
        restartCount: 0
        ready: false
        started: false
      second:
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
init-container-runs-once:
  status:
    phase: Running
    conditions:
      ContainersReady: "True"
      Initialized: "True"
      PodReadyToStartContainers: "True"
      PodScheduled: "True"
      Ready: "True"
    containers:
      first:
        state: terminated 0 (Completed)
        restartCount: 0
        ready: true
        started: false
      main:
        state: running
        lastState: terminated 0 (Completed)
        restartCount: 1
        ready: true
        started: true
  logs:
    first: |
      1
    main: |
      1
      idle
    main (previous): |
      1
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: first"
  - Normal Started Started container first
  - "Normal Created Created container: main"
  - Normal Started Started container main
init-containers-run-in-order:
  status:
    phase: Succeeded
    conditions:
      ContainersReady: False (PodCompleted)
      Initialized: True (PodCompleted)
      PodReadyToStartContainers: "False"
      PodScheduled: "True"
      Ready: False (PodCompleted)
    containers:
      ant:
        state: terminated 0 (Completed)
        restartCount: 0
        ready: true
        started: false
      main:
        state: terminated 0 (Completed)
        restartCount: 0
        ready: false
        started: false
      zebra:
        state: terminated 0 (Completed)
        restartCount: 0
        ready: true
        started: false
  logs:
    main: |
      zebra
      ant
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: zebra"
  - Normal Started Started container zebra
  - "Normal Created Created container: ant"
  - Normal Started Started container ant
  - "Normal Created Created container: main"
  - Normal Started Started container main
node-selector-mismatch:
  status:
    phase: "Failed (NodeAffinity) Pod was rejected: Predicate NodeAffinity failed: node(s) didn't match Pod's node affinity/selector"
    conditions: {}
    containers: {}
  events:
  - "Warning NodeAffinity Predicate NodeAffinity failed: node(s) didn't match Pod's node affinity/selector"
on-failure-restarts-a-failure:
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
        lastState: terminated 3 (Error) why
        restartCount: 1
        ready: true
        started: true
  logs:
    main: |
      run 2
      idle
    main (previous): |
      run 1
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
one-failure-fails-the-pod:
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
        state: terminated 0 (Completed)
        restartCount: 0
        ready: false
        started: false
      other:
        state: terminated 1 (Error)
        restartCount: 0
        ready: false
        started: false
  logs:
    main: |
      fine
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
  - "Normal Created Created container: other"
  - Normal Started Started container other
one-of-two-has-failed:
  status:
    phase: Running
    conditions:
      ContainersReady: "False (ContainersNotReady) containers with unready status: [other]"
      Initialized: "True"
      PodReadyToStartContainers: "True"
      PodScheduled: "True"
      Ready: "False (ContainersNotReady) containers with unready status: [other]"
    containers:
      main:
        state: running
        restartCount: 0
        ready: true
        started: true
      other:
        state: terminated 1 (Error)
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
  - "Normal Created Created container: other"
  - Normal Started Started container other
sidecar-ends-with-the-pod:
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
      sidecar:
        state: terminated 5 (Error)
        restartCount: 0
        ready: false
        started: false
  logs:
    main: |
      done
    sidecar: |
      got SIGTERM
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: sidecar"
  - Normal Started Started container sidecar
  - "Normal Created Created container: main"
  - Normal Started Started container main
  - Normal Killing Stopping container sidecar
sidecar-readiness-counts:
  status:
    phase: Running
    conditions:
      ContainersReady: "False (ContainersNotReady) containers with unready status: [sidecar]"
      Initialized: "True"
      PodReadyToStartContainers: "True"
      PodScheduled: "True"
      Ready: "False (ContainersNotReady) containers with unready status: [sidecar]"
    containers:
      main:
        state: running
        restartCount: 0
        ready: true
        started: true
      sidecar:
        state: running
        restartCount: 0
        ready: false
        started: true
  logs:
    main: |
      idle
    sidecar: |
      idle
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: sidecar"
  - Normal Started Started container sidecar
  - "Normal Created Created container: main"
  - Normal Started Started container main
sidecar-restarts-under-never:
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
      sidecar:
        state: running
        lastState: terminated 3 (Error)
        restartCount: 1
        ready: true
        started: true
  logs:
    main: |
      idle
    sidecar: |
      run 2
      idle
    sidecar (previous): |
      run 1
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: sidecar"
  - Normal Started Started container sidecar
  - "Normal Created Created container: main"
  - Normal Started Started container main
sidecar-startup-holds-the-rest:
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
      sidecar:
        state: running
        restartCount: 0
        ready: true
        started: true
  logs:
    main: |
      the sidecar was up
      idle
    sidecar: |
      idle
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: sidecar"
  - Normal Started Started container sidecar
  - "Normal Created Created container: main"
  - Normal Started Started container main
