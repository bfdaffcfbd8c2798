# Recorded under a real kubelet by `UPDATE_GOLDEN=1 tests/run corpus::on_a_vm`. Do not edit.
containers-share-loopback:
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
      server:
        state: terminated 0 (Completed)
        restartCount: 0
        ready: false
        started: false
  logs:
    main: |
      hello
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: server"
  - Normal Started Started container server
  - "Normal Created Created container: main"
  - Normal Started Started container main
  - Normal Killing Stopping container server
dns-external-name:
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
      cname alias.dns-external-name.svc.cluster.local.:
      alias.dns-external-name.svc.cluster.local canonical name = web.dns-external-name.svc.cluster.local
      a alias.dns-external-name.svc.cluster.local.:
      Address: <ip of service web>
      alias.dns-external-name.svc.cluster.local canonical name = web.dns-external-name.svc.cluster.local
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
dns-headless:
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
      a db.dns-headless.svc.cluster.local.:
      Address: 192.0.2.1
      Address: 192.0.2.2
      a first.db.dns-headless.svc.cluster.local.:
      Address: 192.0.2.1
      a 192-0-2-2.db.dns-headless.svc.cluster.local.:
      Address: 192.0.2.2
      srv _sql._tcp.db.dns-headless.svc.cluster.local.:
      _sql._tcp.db.dns-headless.svc.cluster.local service = 0 50 5432 192-0-2-2.db.dns-headless.svc.cluster.local
      _sql._tcp.db.dns-headless.svc.cluster.local service = 0 50 5432 first.db.dns-headless.svc.cluster.local
      first.db.dns-headless.svc.cluster.local
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
dns-many-addresses:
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
      15
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
dns-pod-record:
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
      a <dashed ip of demo>.dns-pod-record.pod.cluster.local.:
      Address: <ip of demo>
      txt dns-version.cluster.local.:
      dns-version.cluster.local text = "1.1.0"
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
dns-ptr:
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
      web.dns-ptr.svc.cluster.local
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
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
dns-srv:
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
      srv _http._tcp.web.dns-srv.svc.cluster.local.:
      _http._tcp.web.dns-srv.svc.cluster.local service = 0 100 80 web.dns-srv.svc.cluster.local
      srv _http._udp.web.dns-srv.svc.cluster.local.:
      ** server can't find _http._udp.web.dns-srv.svc.cluster.local.: NXDOMAIN
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
dns-subdomain:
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
      a first.group.dns-subdomain.svc.cluster.local.:
      Address: <ip of demo>
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
service-keeps-source-address:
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
      <ip of demo>
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
service-without-endpoints:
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
      nc -w 30 empty 80 </dev/null: Connection refused
      nc -w 30 127.0.0.1 81 </dev/null: Connection refused
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
