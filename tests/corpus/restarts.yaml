# Restart policies, init containers, sidecars and ephemeral containers.

- name: always-restarts-a-success
  script: run=$(count run); echo run $run; try 'test -e /tmp/old'; touch /tmp/old; [ $run = 1 ] || idle
  spec: {restartPolicy: Always}
  until: {restarts: 1}

- name: on-failure-restarts-a-failure
  script: run=$(count run); echo run $run; [ $run = 1 ] || idle; printf why >/dev/termination-log; exit 3
  spec: {restartPolicy: OnFailure}
  until: {restarts: 1}

- name: crash-loop
  script: echo crashing; exit 1
  spec: {restartPolicy: Always}
  until: {waiting: CrashLoopBackOff}
  # The count depends on the length of the back-off.
  ignore: [/status/containers/main/restartCount]
  slow: true

- name: one-of-two-has-failed
  script: idle
  beside: [{name: other, script: exit 1}]
  until: {status: {/containerStatuses/1/state/terminated/exitCode: 1}}

- name: one-failure-fails-the-pod
  script: echo fine
  beside: [{name: other, script: exit 1}]

- name: init-containers-run-in-order
  script: cat /shared/order
  init: [{name: zebra, script: echo zebra >>/shared/order}, {name: ant, script: echo ant >>/shared/order}]

- name: init-container-is-running
  script: echo ran
  init: [{name: first, script: idle}, {name: second, script: echo ran}]
  steps: [{wait: {status: {/initContainerStatuses/0/started: true}}}, {kubectl: {args: logs demo -c main}}]
  until: {status: {/initContainerStatuses/0/started: true}}

- name: init-container-fails-the-pod
  script: echo ran
  init: [{name: first, script: echo failing; exit 3}]

- name: init-container-is-retried
  script: idle
  init: [{name: first, script: 'run=$(count run); echo run $run; [ $run != 1 ]'}]
  spec: {restartPolicy: Always}
  until: {restarts: 1}
  # The kubelet removes an init container's earlier run, and may do so before or after it reports the next.
  ignore: [/status/containers/first/lastState]

- name: init-container-runs-once
  script: run=$(count run); wc -l </shared/init.count; [ $run = 1 ] || idle
  init: [{name: first, script: count init}]
  spec: {restartPolicy: Always}
  until: {restarts: 1}

- name: sidecar-ends-with-the-pod
  script: await 'test -e /shared/up'; echo done
  init:
    - {name: sidecar, restartPolicy: Always, script: "trap 'echo got SIGTERM; exit 5' TERM; touch /shared/up; hang"}

- name: sidecar-startup-holds-the-rest
  script: cat /shared/note; idle
  init:
    - name: sidecar
      restartPolicy: Always
      script: sleep 3; echo the sidecar was up >/shared/note; idle
      startupProbe: {periodSeconds: 2, timeoutSeconds: 120, exec: {command: [sh, -c, ". /etc/prelude.sh; await 'test -s /shared/note'"]}}
  until: ready

- name: sidecar-restarts-under-never
  script: touch /shared/up; idle
  init:
    - name: sidecar
      restartPolicy: Always
      script: run=$(count run); echo run $run; [ $run = 1 ] || idle; await 'test -e /shared/up'; exit 3
  until: {restarts: 1}

- name: sidecar-readiness-counts
  script: idle
  init:
    - {name: sidecar, restartPolicy: Always, script: idle, readinessProbe: {initialDelaySeconds: 3600, exec: {command: ["true"]}}}
  until: {status: {/containerStatuses/0/ready: true}}

- name: changed-image-restarts
  script: show FROM_IMAGE; idle 'echo got SIGTERM'
  spec: {restartPolicy: Always}
  steps:
    - wait: {log: idle}
    - patch: {kind: Pod, metadata: {name: demo}, spec: {containers: [{name: main, image: "localhost/entrypoint:1"}]}}
  until: {restarts: 1}

- name: ephemeral-container
  script: echo note >/shared/note; idle
  spec: {restartPolicy: Always}
  steps:
    - wait: {log: idle}
    - debug: {name: debugger, script: 'echo "pid $$ on $(hostname)"; cat /shared/note; exit 3'}
  until: {status: {/ephemeralContainerStatuses/0/state/terminated/exitCode: 3}}

- name: ephemeral-container-with-target
  script: echo note >/tmp/note; idle
  steps:
    - wait: {log: idle}
    - debug: {name: debugger, targetContainerName: main, script: "try 'test $$ = 1' 'grep -q idle /proc/1/cmdline'"}
  until: {status: {/ephemeralContainerStatuses/0/state/terminated/exitCode: 0}}

- name: node-selector-mismatch
  script: echo ran
  spec: {nodeSelector: {example.test/rack: none}}
