# Recorded under a real kubelet by `UPDATE_GOLDEN=1 tests/run corpus::on_a_vm`. Do not edit.
config-map-comes-late:
  notes:
  - phase: Pending
    conditions:
      ContainersReady: "False (ContainersNotReady) containers with unready status: [main]"
      Initialized: "True"
      PodReadyToStartContainers: "True"
      PodScheduled: "True"
      Ready: "False (ContainersNotReady) containers with unready status: [main]"
    containers:
      main:
        state: waiting (CreateContainerConfigError) configmap "settings" not found
        restartCount: 0
        ready: false
        started: false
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
      A=red
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Warning Failed Error: configmap \"settings\" not found"
  - "Normal Created Created container: main"
  - Normal Started Started container main
default-variables:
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
      HOME=/root
      HOSTNAME=demo
      KUBERNETES_PORT=tcp://172.30.0.1:443
      KUBERNETES_PORT_443_TCP=tcp://172.30.0.1:443
      KUBERNETES_PORT_443_TCP_ADDR=172.30.0.1
      KUBERNETES_PORT_443_TCP_PORT=443
      KUBERNETES_PORT_443_TCP_PROTO=tcp
      KUBERNETES_SERVICE_HOST=172.30.0.1
      KUBERNETES_SERVICE_PORT=443
      KUBERNETES_SERVICE_PORT_HTTPS=443
      PATH=/bin
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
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
duplicate-variables:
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
      A=first and second
      BETWEEN=first
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
env-from-odd-keys:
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
      1st=odd
      with space:=odd
      with-dash=odd
      with.dot=odd
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
env-from-order:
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
      A=map
      B=secret
      C=env
      P_A=(unset)
      P_B=secret
      USES=secret
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
key-references:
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
      PLAIN=red
      HIDDEN=sesame
      NOT_EXPANDED=$(PLAIN)
      USES=red sesame
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
missing-config-map-key:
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
        state: waiting (CreateContainerConfigError) couldn't find key size in ConfigMap missing-config-map-key/settings
        restartCount: 0
        ready: false
        started: false
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Warning Failed Error: couldn't find key size in ConfigMap missing-config-map-key/settings"
missing-env-from:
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
        state: waiting (CreateContainerConfigError) secret "missing" not found
        restartCount: 0
        ready: false
        started: false
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Warning Failed Error: secret \"missing\" not found"
missing-secret-key:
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
        state: waiting (CreateContainerConfigError) couldn't find key user in Secret missing-secret-key/login
        restartCount: 0
        ready: false
        started: false
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Warning Failed Error: couldn't find key user in Secret missing-secret-key/login"
no-service-links:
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
      KUBERNETES_PORT=tcp://172.30.0.1:443
      KUBERNETES_PORT_443_TCP=tcp://172.30.0.1:443
      KUBERNETES_PORT_443_TCP_ADDR=172.30.0.1
      KUBERNETES_PORT_443_TCP_PORT=443
      KUBERNETES_PORT_443_TCP_PROTO=tcp
      KUBERNETES_SERVICE_HOST=172.30.0.1
      KUBERNETES_SERVICE_PORT=443
      KUBERNETES_SERVICE_PORT_HTTPS=443
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
optional-references:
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
      NO_MAP=(unset)
      NO_KEY=(unset)
      NO_SECRET=(unset)
      NO_SECRET_KEY=(unset)
      KEPT=earlier
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
own-variables-win:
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
      FROM_IMAGE=image
      OVERRIDDEN=pod
      HOME=/elsewhere
      HOSTNAME=other
      KUBERNETES_SERVICE_HOST=mine
      EMPTY=
      LINES=a=b
       c
  events:
  - Normal Pulled Container image "localhost/entrypoint:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
resource-variables:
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
      CPU=2
      MILLIS=1250
      MEMORY=104857600
      MEBIBYTES=100
      MEGABYTES=105
      REQUEST=1
      REQUESTED_MEMORY=2
      STORAGE=1024
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
resources-of-another-container:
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
        ready: true
        started: false
  logs:
    main: |
      THEIRS=64
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: other"
  - Normal Started Started container other
  - "Normal Created Created container: main"
  - Normal Started Started container main
service-links:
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
        ready: true
        started: false
      main:
        state: terminated 0 (Completed)
        restartCount: 0
        ready: false
        started: false
  logs:
    main: |
      MY_DB_PORT=tcp://<ip of service my-db>:5432
      MY_DB_PORT_5432_TCP=tcp://<ip of service my-db>:5432
      MY_DB_PORT_5432_TCP_ADDR=<ip of service my-db>
      MY_DB_PORT_5432_TCP_PORT=5432
      MY_DB_PORT_5432_TCP_PROTO=tcp
      MY_DB_PORT_8125_UDP=udp://<ip of service my-db>:8125
      MY_DB_PORT_8125_UDP_ADDR=<ip of service my-db>
      MY_DB_PORT_8125_UDP_PORT=8125
      MY_DB_PORT_8125_UDP_PROTO=udp
      MY_DB_SERVICE_HOST=<ip of service my-db>
      MY_DB_SERVICE_PORT=5432
      MY_DB_SERVICE_PORT_SQL_PORT=5432
      MY_DB_SERVICE_PORT_STATS=8125
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: first"
  - Normal Started Started container first
  - "Normal Created Created container: main"
  - Normal Started Started container main
unset-limits:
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
      <allocatable cpu>, <allocatable memory>
      REQUEST=0
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
variable-expansion:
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
      EARLY=$(A)
      LATE=<aa>
      ESCAPED=$(A)
      UNKNOWN=$(NOBODY)
      TWICE=$(A)
      SELF=$(SELF)
      OF_IMAGE=$(FROM_IMAGE)
      OF_SERVICE=443
      DOLLARS=$ $A $
  events:
  - Normal Pulled Container image "localhost/entrypoint:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
