# Recorded under a real kubelet by `UPDATE_GOLDEN=1 tests/run corpus::on_a_vm`. Do not edit.
added-capability-of-ordinary-user:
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
      CapEff:	0000000000000000
      CapBnd:	0000000000000400
      httpd -p 80: Permission denied
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
added-capability-of-root:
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
      CapEff:	0000000000000400
      CapBnd:	0000000000000400
      httpd -p 80: ok
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
container-beats-pod:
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
      uid=1000(app) gid=50(staff) groups=29(audio),44(video),50(staff)
      HOME=/home/app
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
default-capabilities:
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
      CapEff:	00000000a80425fb
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
fs-group:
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
      /shared 2777
      /data 3777
      /data/password 440 [sesame]
      644
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
host-path-belongs-to-root:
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
      touch /data/new: Permission denied
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
image-user-and-group:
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
      uid=1000(app) gid=1000(app) groups=29(audio),44(video),1000(app)
      HOME=/home/app
  events:
  - Normal Pulled Container image "localhost/user-app-staff:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
image-user-by-name:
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
      uid=1000(app) gid=1000(app) groups=29(audio),44(video),1000(app)
      HOME=/home/app
  events:
  - Normal Pulled Container image "localhost/user-app:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
image-user-by-number:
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
      uid=1000(app) gid=1000(app) groups=29(audio),44(video),1000(app)
      HOME=/home/app
  events:
  - Normal Pulled Container image "localhost/user-1000:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
low-ports:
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
      httpd -p 80: Permission denied
      httpd -p 1023: Permission denied
      httpd -p 1024: ok
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
named-user-files:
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
      touch /home/app/new: ok
      cat /home/app/private: ok
      cat /etc/private: Permission denied
      touch /var/group-writable/new: Permission denied
  events:
  - Normal Pulled Container image "localhost/user-app:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
no-privilege-escalation:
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
      NoNewPrivs:	1
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
non-root-refuses-named-user:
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
        state: "waiting (CreateContainerConfigError) container has runAsNonRoot and image has non-numeric user (app), cannot verify user is non-root (pod: \"demo_non-root-refuses-named-user(<uid of demo>)\", container: main)"
        restartCount: 0
        ready: false
        started: false
  events:
  - Normal Pulled Container image "localhost/user-app:1" already present on machine
  - "Warning Failed Error: container has runAsNonRoot and image has non-numeric user (app), cannot verify user is non-root (pod: \"demo_non-root-refuses-named-user(<uid of demo>)\", container: main)"
non-root-refuses-root-image:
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
        state: "waiting (CreateContainerConfigError) container has runAsNonRoot and image will run as root (pod: \"demo_non-root-refuses-root-image(<uid of demo>)\", container: main)"
        restartCount: 0
        ready: false
        started: false
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Warning Failed Error: container has runAsNonRoot and image will run as root (pod: \"demo_non-root-refuses-root-image(<uid of demo>)\", container: main)"
non-root-refuses-uid-0:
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
        state: "waiting (CreateContainerConfigError) container's runAsUser breaks non-root policy (pod: \"demo_non-root-refuses-uid-0(<uid of demo>)\", container: main)"
        restartCount: 0
        ready: false
        started: false
  events:
  - Normal Pulled Container image "localhost/user-1000:1" already present on machine
  - "Warning Failed Error: container's runAsUser breaks non-root policy (pod: \"demo_non-root-refuses-uid-0(<uid of demo>)\", container: main)"
non-root-takes-uid-with-group:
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
      65532
  events:
  - Normal Pulled Container image "localhost/user-65532:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
private-secret-without-fs-group:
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
      cat /data/password: Permission denied
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
project-uid-reads:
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
      cat /etc/private: Permission denied
      cat /home/app/private: Permission denied
      ls /root: Permission denied
      cat /srv/from-image: ok
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
project-uid-writes:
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
      touch /new: Permission denied
      mkdir /srv/new: Permission denied
      echo >>/srv/from-image: Permission denied
      rm -f /srv/from-image: Permission denied
      touch /home/app/new: Permission denied
      touch /tmp/new: ok
      touch /var/group-writable/new: ok
      touch /dev/shm/new: ok
      echo >>/etc/hosts: Permission denied
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
read-only-root:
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
        state: |
          terminated 0 (Completed) 
        restartCount: 0
        ready: false
        started: false
  logs:
    main: |
      touch /new: Read-only file system
      touch /tmp/new: Read-only file system
      touch /shared/new: ok
      touch /dev/shm/new: ok
      echo >/dev/termination-log: ok
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
root-by-default:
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
      0
      0
      HOME=/root
      touch /new: ok
      cat /etc/private: ok
      cat /home/app/private: ok
      touch /home/app/new: ok
      httpd -p 80: ok
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
root-without-capabilities:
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
      CapEff:	0000000000000000
      httpd -p 80: Permission denied
      touch /new: ok
      cat /home/app/private: Permission denied
      touch /home/app/new: Permission denied
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
run-as-user-beats-image:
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
      0
      0
      HOME=/root
  events:
  - Normal Pulled Container image "localhost/user-app:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
safe-sysctls:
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
      80
      600
      httpd -p 80: ok
      httpd -p 79: Permission denied
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
supplemental-groups:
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
      29
      44
      50
      1000
      2000
      3000
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
token-of-an-ordinary-user:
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
      600
      cat token: ok
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
unknown-uid:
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
      1000680000
      0
      0
      HOME=/
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
unknown-uid-in-passwd:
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
      app:x:1000:1000:app:/home/app:/bin/sh
      app:x:1000:
  events:
  - Normal Pulled Container image "localhost/plain:1" already present on machine
  - "Normal Created Created container: main"
  - Normal Started Started container main
unsafe-sysctl:
  status:
    phase: "Failed (SysctlForbidden) Pod was rejected: forbidden sysctl: \"net.core.somaxconn\" not allowlisted"
    conditions: {}
    containers: {}
  events:
  - "Warning SysctlForbidden forbidden sysctl: \"net.core.somaxconn\" not allowlisted"
