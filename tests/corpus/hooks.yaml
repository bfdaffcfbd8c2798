# Lifecycle hooks.

- name: post-start-holds-next-container
  script: idle
  container:
    env: [{name: A, value: a}]
    lifecycle: {postStart: {exec: {command: [sh, -c, 'sleep 3; echo "hook saw $A and $0" >/shared/note; echo unseen', $(A)]}}}
  beside: [{name: next, script: cat /shared/note; idle}]
  until: ready

- name: post-start-fails
  script: trap 'echo got SIGTERM; exit 7' TERM; touch /tmp/trapped; hang
  container:
    lifecycle: {postStart: {exec: {command: [sh, -c, ". /etc/prelude.sh; await 'test -e /tmp/trapped'; echo broken; exit 3"]}}}

- name: post-start-sleep
  script: idle
  container: {lifecycle: {postStart: {sleep: {seconds: 1}}}}
  until: ready

- name: pre-stop-comes-before-sigterm
  script: idle 'cat /tmp/note; echo got SIGTERM'
  container: {lifecycle: {preStop: {exec: {command: [sh, -c, "sleep 1; echo the hook ran >/tmp/note"]}}}}
  steps: &delete [{wait: {log: idle}}, {delete: 300}]

- name: pre-stop-fails
  script: idle 'echo got SIGTERM'
  container: {lifecycle: {preStop: {exec: {command: [sh, -c, "echo broken; exit 3"]}}}}
  steps: *delete

- name: pre-stop-http
  script: |
    page stop 'echo "$REQUEST_METHOD $REQUEST_URI $HTTP_USER_AGENT $HTTP_X_TOKEN" >/tmp/seen; answer "500 Ignored"'
    serve; idle 'cat /tmp/seen'
  container:
    ports: [{name: web, containerPort: 8080}]
    lifecycle: {preStop: {httpGet: {port: web, path: /cgi-bin/stop, httpHeaders: [{name: X-Token, value: sesame}]}}}
  steps: *delete

- name: pre-stop-sleep
  script: date +%s >/tmp/start; idle 'test $(($(date +%s) - $(cat /tmp/start))) -ge 10 && echo SIGTERM came late'
  container: {lifecycle: {preStop: {sleep: {seconds: 10}}}}
  steps: *delete

- name: pre-stop-outlasts-grace
  script: trap '' TERM; echo idle; hang
  container: {lifecycle: {preStop: {sleep: {seconds: 3000}}}}
  spec: {terminationGracePeriodSeconds: 3600}
  steps: [{wait: {log: idle}}, {delete: 2}]

- name: no-pre-stop-after-exit
  script: echo done
  container: {lifecycle: {preStop: {exec: {command: ["false"]}}}}

- name: pre-stop-on-failed-liveness
  script: trap 'cat /tmp/note; exit 7' TERM; touch /tmp/sick; hang
  container:
    livenessProbe: {periodSeconds: 2, timeoutSeconds: 120, failureThreshold: 1, exec: {command: [test, "!", -e, /tmp/sick]}}
    lifecycle: {preStop: {exec: {command: [sh, -c, "echo the hook ran >/tmp/note"]}}}
  spec: {terminationGracePeriodSeconds: 300}
