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
