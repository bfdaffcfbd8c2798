# How containers are stopped, by a deletion, a deadline or a limit.

- name: sigterm
  script: idle 'echo got SIGTERM'
  spec: {restartPolicy: Always}
  steps: &delete [{wait: {log: idle}}, {delete: 300}]

- name: failure-on-sigterm
  script: idle 'exit 143'
  spec: {restartPolicy: Always}
  steps: *delete

- name: grace-runs-out
  script: echo idle; exec sleep 9999
  spec: {terminationGracePeriodSeconds: 3600}
  steps: [{wait: {log: idle}}, {delete: 2}]

- name: sigterm-reaches-only-process-one
  script: |
    (trap 'echo the child got SIGTERM' TERM; touch /tmp/trapped; hang) &
    await 'test -e /tmp/trapped'; idle 'sleep 2; echo the parent got SIGTERM'
  steps: *delete

- name: stop-signal-of-image
  script: trap 'echo got SIGUSR1; exit 0' USR1; idle 'echo got SIGTERM'
  container: {image: stopsignal}
  steps: *delete

- name: containers-stop-together
  script: await 'test -e /shared/up'; idle "touch /shared/main; await 'test -e /shared/other'"
  beside:
    - name: other
      script: trap "touch /shared/other; await 'test -e /shared/main'; exit 0" TERM; echo up; touch /shared/up; hang
  steps: [{wait: ready}, {wait: {log: idle}}, {delete: 300}]

- name: sidecars-stop-last-first
  script: await 'test -e /shared/first -a -e /shared/second'; idle 'sleep 2; echo main >>/shared/order'
  init:
    - name: first
      restartPolicy: Always
      script: trap 'echo first >>/shared/order; cat /shared/order; exit 0' TERM; echo up; touch /shared/first; hang
    - name: second
      restartPolicy: Always
      script: trap 'sleep 1; echo second >>/shared/order; exit 0' TERM; echo up; touch /shared/second; hang
  steps: *delete

- name: deleted-during-init
  script: echo ran
  init: [{name: first, script: idle 'exit 143'}]
  steps: [{wait: {status: {/initContainerStatuses/0/started: true}}}, {delete: 300}]

- name: active-deadline-gives-grace
  script: idle 'sleep 1; echo stopped in good order'
  spec: {restartPolicy: Always, terminationGracePeriodSeconds: 300}
  # A deadline that the pod had from the start could pass before a slow Node has started it.
  steps: [{wait: {log: idle}}, {patch: {kind: Pod, metadata: {name: demo}, spec: {activeDeadlineSeconds: 1}}}]

- name: memory-limit
  # The second container starts only once the runtime watches the first for kills.
  script: await 'test -e /shared/go'; dd if=/dev/zero bs=100M count=1 | sleep 9999
  container: {resources: {limits: {memory: 32Mi}}}
  beside: [{name: starter, script: touch /shared/go}]

- name: within-memory-limit
  script: dd if=/dev/zero bs=16M count=1 status=none | (sleep 2; wc -c)
  container: {resources: {limits: {memory: 64Mi}}}

- name: empty-dir-size-limit
  script: trap 'exit 7' TERM; dd if=/dev/zero of=/data/big bs=1M count=4 status=none; hang
  container: {volumeMounts: [{name: data, mountPath: /data}]}
  spec: {restartPolicy: Always, volumes: [{name: data, emptyDir: {sizeLimit: 1Mi}}]}
  # The kubelet removes an evicted pod's containers at once, before or after it has read how they ended.
  ignore: &evicted [/logs, /status/containers]
  slow: true

- name: ephemeral-storage-limit
  script: trap 'exit 7' TERM; dd if=/dev/zero of=/tmp/big bs=1M count=4 status=none; hang
  container: {resources: {limits: {ephemeral-storage: 1Mi}}}
  ignore: *evicted
  slow: true
