# What a container finds around it: /dev, /sys, /proc, its names, and what it shares with the others.

- name: devices
  script: |
    cd /dev; stat -L -c '%n %F %t,%T %a' null zero full random urandom tty ptmx
    for link in fd stdin stdout stderr; do readlink $link; done
    try 'echo >/dev/full' 'test -d /dev/pts' 'test -d /dev/mqueue' 'test -e /dev/kmsg'

- name: shared-memory
  script: stat -c %a /dev/shm; df -k /dev/shm | awk 'NR == 2 {print $2}'; cat /dev/shm/note
  init: [{name: first, script: echo from the init container >/dev/shm/note}]

- name: sys-and-proc
  script: |
    stat -f -c %T /sys /proc; try 'test -d /sys/fs/cgroup' 'test -d /sys/devices/system/cpu' 'mkdir /sys/new'
    try 'echo 1 >/proc/sys/net/ipv4/ip_forward'; ls /sys/class/net

- name: cgroup-files
  script: cd /sys/fs/cgroup; cat memory.max cpu.max
  container: {resources: {limits: {memory: 64Mi, cpu: 1500m}, requests: {cpu: 10m}}}

- name: image-files
  script: stat -c '%n %a' / /tmp /root /home/app /var/group-writable /etc/private /bin/busybox; readlink /var/run

- name: hosts-file
  script: cat /etc/hosts /etc/hostname; hostname; hostname -i

- name: host-aliases
  script: cat /etc/hosts
  spec: {hostAliases: [{ip: 192.0.2.1, hostnames: [one.test, two.test]}, {ip: "2001:db8::1", hostnames: [six.test]}]}

- name: hostname-and-subdomain
  script: hostname; hostname -f; show HOSTNAME; tail -n 1 /etc/hosts
  spec: {hostname: first, subdomain: group}

- name: hostname-as-fqdn
  script: hostname; show HOSTNAME; cat /etc/hostname
  spec: {hostname: first, subdomain: group, setHostnameAsFQDN: true}

- name: host-network
  script: hostname; show POD_IP; grep -c cluster.local /etc/resolv.conf; head -n 1 /etc/hosts
  container: {env: [{name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]}
  spec: {hostNetwork: true}

- name: resolv-conf
  script: cat /etc/resolv.conf

- name: dns-config-is-merged
  script: grep -v ^options /etc/resolv.conf; grep ^options /etc/resolv.conf | tr ' ' '\n' | sort
  spec:
    dnsConfig:
      nameservers: [192.0.2.53]
      searches: [example.test, cluster.local]
      options: [{name: ndots, value: "2"}, {name: edns0}]

- name: dns-policy-none
  script: cat /etc/resolv.conf
  spec: {dnsPolicy: None, dnsConfig: {nameservers: [192.0.2.53], searches: [example.test]}}

- name: dns-policy-default
  script: try 'grep -q cluster.local /etc/resolv.conf' 'grep -q 172.30.0.10 /etc/resolv.conf'
  spec: {dnsPolicy: Default}

- name: dns-policy-with-host-network
  script: cat /etc/resolv.conf
  spec: {hostNetwork: true, dnsPolicy: ClusterFirstWithHostNet}

- name: namespaces-of-two-containers
  script: |
    for kind in ipc mnt net pid; do readlink /proc/self/ns/$kind; done >/shared/main; touch /tmp/own /shared/written
    await 'test -e /shared/compared'
  beside:
    - name: other
      script: |
        await 'test -e /shared/written'
        for kind in ipc mnt net pid; do try "grep -qF \$(readlink /proc/self/ns/$kind) /shared/main"; done
        try 'test -e /tmp/own'; touch /shared/compared

- name: share-process-namespace
  script: try 'test $$ = 1'; trap 'echo got a signal; exit 0' USR1; echo $$ >/shared/pid; hang
  beside: [{name: other, script: "await 'test -s /shared/pid'; kill -USR1 $(cat /shared/pid)"}]
  spec: {shareProcessNamespace: true}

- name: termination-message
  script: echo log line; printf 'all done' >/dev/termination-log

- name: termination-message-path
  script: stat -c %a /srv/why; echo it broke >/srv/why; exit 1
  container: {terminationMessagePath: /srv/why, securityContext: {runAsUser: 1000, readOnlyRootFilesystem: true}}

- name: termination-message-keeps-80-lines
  script: seq 83; exit 1
  container: {terminationMessagePolicy: FallbackToLogsOnError}

- name: no-termination-message-on-success
  script: echo log line
  container: {terminationMessagePolicy: FallbackToLogsOnError}

- name: termination-file-beats-log
  script: echo log line; printf 'from the file' >/dev/termination-log; exit 1
  container: {terminationMessagePolicy: FallbackToLogsOnError}
