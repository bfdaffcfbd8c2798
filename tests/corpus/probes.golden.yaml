# Recorded under a real kubelet by `UPDATE_GOLDEN=1 tests/run corpus::on_a_vm`. Do not edit.
exec-probe-times-out:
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
        state: running
        restartCount: 0
        ready: false
        started: true
  logs:
    main: |
      idle
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
  - "Warning Unhealthy Readiness probe failed: command timed out: \"sleep 9999\" timed out after 10s"
failure-threshold-is-not-reached:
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
  - "Warning Unhealthy Liveness probe failed: "
http-probe-fails:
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
        state: running
        restartCount: 0
        ready: false
        started: true
  logs:
    main: |
      idle
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
  - "Warning Unhealthy Readiness probe failed: HTTP probe failed with statuscode: 503"
http-probe-follows-redirect:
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
        state: running
        restartCount: 0
        ready: false
        started: true
  logs:
    main: |
      idle
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
  - "Warning Unhealthy Readiness probe failed: HTTP probe failed with statuscode: 404"
http-probe-overrides-headers:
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
      shop.test mine []
      idle
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
http-probe-refused:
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
        state: running
        restartCount: 0
        ready: false
        started: true
  logs:
    main: |
      idle
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
  - "Warning Unhealthy Readiness probe failed: Get \"http://<ip of demo>:8080/healthz\": dial tcp <ip of demo>:8080: connect: connection refused"
http-probe-request:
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
      GET /cgi-bin/check?deep=1 <ip of demo>:8080 kube-probe/1.34 */* sesame
      idle
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
http-probe-stays-on-its-host:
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
  - "Warning ProbeWarning Readiness probe warning: Probe terminated redirects, Response body: moved"
initial-delay:
  commands:
  - |
    exit status: 0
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
        state: running
        restartCount: 0
        ready: false
        started: true
  logs:
    main: |
      idle
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
liveness-restarts:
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
    main (previous): |
      run 1
      got SIGTERM
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
  - |
    Warning Unhealthy Liveness probe failed: sick
  - Normal Killing Container main failed liveness probe, will be restarted
liveness-without-restart:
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
        state: terminated 7 (Error)
        restartCount: 0
        ready: false
        started: false
  logs:
    main: |
      got SIGTERM
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
  - |
    Warning Unhealthy Liveness probe failed: sick
  - Normal Killing Stopping container main
probe-has-its-own-grace:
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
        lastState: terminated 137 (Error)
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
  - |
    Warning Unhealthy Liveness probe failed: sick
  - Normal Killing Container main failed liveness probe, will be restarted
probe-misses-loopback-server:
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
        state: running
        restartCount: 0
        ready: false
        started: true
  logs:
    main: |
      idle
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
  - "Warning Unhealthy Readiness probe failed: dial tcp <ip of demo>:8080: connect: connection refused"
probe-names-unknown-port:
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
        state: running
        restartCount: 0
        ready: false
        started: true
  logs:
    main: |
      idle
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
  - "Warning Unhealthy Readiness probe errored and resulted in unknown state: strconv.Atoi: parsing \"nameless\": invalid syntax"
probe-surroundings:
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
      1000 /srv demo [a] []
      idle
  events:
  - Normal Pulled Container image "localhost/entrypoint:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
readiness-exec:
  commands:
  - |
    exit status: 0
  notes:
  - phase: Running
    conditions:
      ContainersReady: "False (ContainersNotReady) containers with unready status: [main]"
      Initialized: "True"
      PodReadyToStartContainers: "True"
      PodScheduled: "True"
      Ready: "False (ContainersNotReady) containers with unready status: [main]"
    containers:
      main:
        state: running
        restartCount: 0
        ready: false
        started: true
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
  - |
    Warning Unhealthy Readiness probe failed: not yet
readiness-gate:
  status:
    phase: Running
    conditions:
      ContainersReady: "True"
      Initialized: "True"
      PodReadyToStartContainers: "True"
      PodScheduled: "True"
      Ready: False (ReadinessGatesNotReady) corresponding condition of pod readiness gate "example.test/approved" does not exist.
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
readiness-is-lost:
  commands:
  - |
    exit status: 0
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
        state: running
        restartCount: 0
        ready: false
        started: true
  logs:
    main: |
      idle
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
  - "Warning Unhealthy Readiness probe failed: "
startup-fails:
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
        state: terminated 7 (Error)
        restartCount: 0
        ready: false
        started: false
  logs:
    main: |
      got SIGTERM
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
  - |
    Warning Unhealthy Startup probe failed: no
  - Normal Killing Stopping container main
startup-holds-other-probes:
  commands:
  - |
    exit status: 0
  notes:
  - phase: Running
    conditions:
      ContainersReady: "False (ContainersNotReady) containers with unready status: [main]"
      Initialized: "True"
      PodReadyToStartContainers: "True"
      PodScheduled: "True"
      Ready: "False (ContainersNotReady) containers with unready status: [main]"
    containers:
      main:
        state: running
        restartCount: 0
        ready: false
        started: false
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
  - "Warning Unhealthy Startup probe failed: "
success-threshold:
  commands:
  - |
    test $(wc -l </tmp/probes) -ge 3: ok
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
tcp-probe:
  commands:
  - |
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
  - "Warning Unhealthy Readiness probe failed: dial tcp <ip of demo>:8080: connect: connection refused"
