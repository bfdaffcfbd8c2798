# Recorded under a real kubelet by `UPDATE_GOLDEN=1 tests/run corpus::on_a_vm`. Do not edit.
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
