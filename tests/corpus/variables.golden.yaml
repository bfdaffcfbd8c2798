# Recorded under a real kubelet by `UPDATE_GOLDEN=1 tests/run corpus::on_a_vm`. Do not edit.
downward-variables:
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
      NAME=demo
      NAMESPACE=downward-variables
      POD_UID=<uid of demo>
      LABEL=web
      NOTE=two words
      ABSENT=
      NODE=<node>
      ACCOUNT=default
      HOST_IP=<ip of node>
      HOST_IPS=<ip of node>
      POD_IP=<ip of demo>
      POD_IPS=<ip of demo>
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
