# Recorded under a real kubelet by `UPDATE_GOLDEN=1 tests/run corpus::on_a_vm`. Do not edit.
dns-service:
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
      a web.dns-service.svc.cluster.local.:
      Address: <ip of service web>
      a WEB.dns-service.svc.cluster.local.:
      Address: <ip of service web>
      aaaa web.dns-service.svc.cluster.local.:
      a missing.dns-service.svc.cluster.local.:
      ** server can't find missing.dns-service.svc.cluster.local.: NXDOMAIN
      a kubernetes.default.svc.cluster.local.:
      Address: 172.30.0.1
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
