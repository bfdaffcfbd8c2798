# Who a container is, and what that user may do. A stub shows one owner for every file, so no case prints an owner.

- name: root-by-default
  script: id -u; id -g; show HOME; try 'touch /new' 'cat /etc/private' 'cat /home/app/private' 'touch /home/app/new' 'httpd -p 80'

- name: image-user-by-name
  script: &identity id; show HOME
  container: {image: user-app}

- name: image-user-and-group
  script: *identity
  container: {image: user-app-staff}

- name: image-user-by-number
  script: *identity
  container: {image: user-1000, securityContext: {runAsNonRoot: true}}

- name: run-as-user-beats-image
  script: id -u; id -g; show HOME
  container: {image: user-app, securityContext: {runAsUser: 0}}

- name: container-beats-pod
  script: *identity
  spec: {securityContext: {runAsUser: 2000, runAsGroup: 2000}}
  container: {securityContext: {runAsUser: 1000, runAsGroup: 50}}

- name: unknown-uid
  script: id -u; id -g; id -G; show HOME
  container: {securityContext: &project {runAsUser: 1000680000}}

- name: unknown-uid-in-passwd
  script: tail -n 1 /etc/passwd; tail -n 1 /etc/group
  container: {securityContext: {runAsUser: 1000680000, runAsGroup: 4000}}
  differs:
    because: CRI-O adds an entry for a UID or a GID that the image does not know.
    source: cri-o utils/utils.go, GeneratePasswd and GenerateGroup
    stub:
      logs:
        main: |
          1000680000:x:1000680000:0:1000680000 user:/:/sbin/nologin
          4000:x:4000:

- name: non-root-refuses-root-image
  script: echo ran
  container: {securityContext: {runAsNonRoot: true}}
  until: {waiting: CreateContainerConfigError}

- name: non-root-refuses-uid-0
  script: echo ran
  spec: {securityContext: {runAsNonRoot: true}}
  container: {image: user-1000, securityContext: {runAsUser: 0}}
  until: {waiting: CreateContainerConfigError}

- name: non-root-refuses-named-user
  script: echo ran
  container: {image: user-app, securityContext: {runAsNonRoot: true}}
  until: {waiting: CreateContainerConfigError}

- name: non-root-takes-uid-with-group
  script: id -u
  container: {image: user-65532, securityContext: {runAsNonRoot: true}}

- name: supplemental-groups
  script: id -G | tr ' ' '\n' | sort -n
  spec: {securityContext: {runAsUser: 1000, supplementalGroups: [50, 3000], fsGroup: 2000}}

- name: fs-group
  script: stat -c '%n %a' /shared /data; files /data/password; touch /shared/new; stat -c %a /shared/new
  objects: [&login {kind: Secret, metadata: {name: login}, stringData: {password: sesame}}]
  container: &data {volumeMounts: [{name: data, mountPath: /data}]}
  spec:
    securityContext: {runAsUser: 1000, fsGroup: 2000}
    volumes: &private-secret [{name: data, secret: {secretName: login, defaultMode: 0400}}]

- name: private-secret-without-fs-group
  script: try 'cat /data/password'
  objects: [*login]
  container: *data
  spec: {securityContext: {runAsUser: 1000}, volumes: *private-secret}

- name: token-of-an-ordinary-user
  script: cd /var/run/secrets/kubernetes.io/serviceaccount; stat -L -c %a token; try 'cat token'
  spec: {automountServiceAccountToken: true, securityContext: *project}

- name: project-uid-writes
  script: |
    try 'touch /new' 'mkdir /srv/new' 'echo >>/srv/from-image' 'rm -f /srv/from-image' 'touch /home/app/new'
    try 'touch /tmp/new' 'touch /var/group-writable/new' 'touch /dev/shm/new' 'echo >>/etc/hosts'
  container: {securityContext: *project}

- name: project-uid-reads
  script: try 'cat /etc/private' 'cat /home/app/private' 'ls /root' 'cat /srv/from-image'
  container: {securityContext: *project}

- name: named-user-files
  script: try 'touch /home/app/new' 'cat /home/app/private' 'cat /etc/private' 'touch /var/group-writable/new'
  container: {image: user-app}

- name: host-path-belongs-to-root
  script: try 'touch /data/new'
  container: {<<: *data, securityContext: *project}
  spec: {volumes: [{name: data, hostPath: {path: /var/corpus/of-root, type: DirectoryOrCreate}}]}

- name: low-ports
  script: try 'httpd -p 80' 'httpd -p 1023' 'httpd -p 1024'
  container: {securityContext: *project}

- name: added-capability-of-ordinary-user
  script: &capabilities grep -e CapEff -e CapBnd /proc/self/status; try 'httpd -p 80'
  container: {securityContext: {runAsUser: 1000, capabilities: {drop: [ALL], add: [NET_BIND_SERVICE]}}}

- name: added-capability-of-root
  script: *capabilities
  container: {securityContext: {capabilities: {drop: [ALL], add: [NET_BIND_SERVICE]}}}

- name: root-without-capabilities
  script: grep CapEff /proc/self/status; try 'httpd -p 80' 'touch /new' 'cat /home/app/private' 'touch /home/app/new'
  container: {securityContext: {capabilities: {drop: [ALL]}}}
  differs:
    because: Without root, a stub maps only one user into a container, so root owns every file there.
    source: user_namespaces(7)
    stub:
      logs:
        main: |
          CapEff:	0000000000000000
          httpd -p 80: Permission denied
          touch /new: ok
          cat /home/app/private: ok
          touch /home/app/new: ok

- name: default-capabilities
  script: grep CapEff /proc/self/status
  differs:
    because: CRI-O's default set lacks NET_RAW, MKNOD, SYS_CHROOT, AUDIT_WRITE and SETFCAP.
    source: cri-o internal/config/capabilities/capabilities_linux.go
    stub: {logs: {main: "CapEff:\t00000000000005fb\n"}}

- name: safe-sysctls
  script: cd /proc/sys/net/ipv4; cat ip_unprivileged_port_start tcp_keepalive_time; try 'httpd -p 80' 'httpd -p 79'
  spec:
    securityContext:
      runAsUser: 1000
      sysctls: [{name: net.ipv4.ip_unprivileged_port_start, value: "80"}, {name: net.ipv4.tcp_keepalive_time, value: "600"}]

- name: unsafe-sysctl
  script: echo ran
  spec: {securityContext: {sysctls: [{name: net.core.somaxconn, value: "1024"}]}}

- name: no-privilege-escalation
  script: grep NoNewPrivs /proc/self/status
  container: {securityContext: {allowPrivilegeEscalation: false}}

- name: read-only-root
  script: try 'touch /new' 'touch /tmp/new' 'touch /shared/new' 'touch /dev/shm/new' 'echo >/dev/termination-log'
  container: {securityContext: {readOnlyRootFilesystem: true}}
