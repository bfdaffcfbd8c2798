# Probes. A probe that fails does so a fixed number of times, or in a way that the pod itself brings about.

- name: readiness-exec
  script: idle
  container:
    readinessProbe:
      <<: &often {periodSeconds: 2, timeoutSeconds: 120}
      exec: {command: [sh, -c, "test -e /tmp/ready || { echo not yet; exit 1; }"]}
  steps:
    - wait: {event: Unhealthy}
    - note: {status: {/containerStatuses/0/started: true}}
    - exec: touch /tmp/ready
  until: ready

- name: readiness-is-lost
  script: idle
  container:
    readinessProbe: {<<: *often, failureThreshold: 2, exec: {command: [test, "!", -e, /tmp/sick]}}
  steps: [{wait: ready}, {exec: touch /tmp/sick}]
  until: {status: {/containerStatuses/0/ready: false}}

- name: success-threshold
  script: idle
  container:
    readinessProbe: {<<: *often, successThreshold: 3, exec: {command: [sh, -c, "echo >>/tmp/probes"]}}
  steps: [{wait: ready}, {exec: "try 'test $(wc -l </tmp/probes) -ge 3'"}]
  until: ready

- name: failure-threshold-is-not-reached
  script: await 'test $(wc -l </shared/probe.count) -ge 6'; idle
  container:
    livenessProbe:
      <<: *often
      failureThreshold: 3
      exec: {command: [sh, -c, ". /etc/prelude.sh; case $(count probe) in 1 | 2 | 4 | 5) exit 1; esac"]}
  steps: [{wait: {log: idle}}]
  until: ready

- name: probe-surroundings
  script: await 'test -s /tmp/seen'; cat /tmp/seen; idle
  container:
    image: entrypoint
    env: [{name: A, value: a}, {name: NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
    securityContext: {runAsUser: 1000}
    startupProbe:
      <<: *often
      exec: {command: [sh, -c, 'echo "$(id -u) $PWD $NAME [$0] [$1]" >/tmp/seen', $(A), $(NAME)]}
  steps: [{wait: {log: idle}}]
  until: ready

- name: liveness-restarts
  script: |
    trap 'echo got SIGTERM; exit 0' TERM; run=$(count run); echo run $run
    [ $run != 1 ] || touch /tmp/sick; hang
  container:
    livenessProbe: &fails-if-sick
      <<: *often
      failureThreshold: 1
      exec: {command: [sh, -c, "test ! -e /tmp/sick || { echo sick; exit 1; }"]}
  spec: {restartPolicy: Always}
  until: {restarts: 1}

- name: liveness-without-restart
  script: trap 'echo got SIGTERM; exit 7' TERM; touch /tmp/sick; hang
  container: {livenessProbe: *fails-if-sick}

- name: probe-has-its-own-grace
  script: trap true TERM; run=$(count run); echo run $run; [ $run != 1 ] || touch /tmp/sick; [ $run = 1 ] || idle; hang
  container: {livenessProbe: {<<: *fails-if-sick, terminationGracePeriodSeconds: 2}}
  spec: {restartPolicy: Always, terminationGracePeriodSeconds: 3600}
  until: {restarts: 1}

- name: startup-holds-other-probes
  script: idle
  container:
    startupProbe: {<<: *often, failureThreshold: 1000, exec: {command: [test, -e, /tmp/started]}}
    livenessProbe: {<<: *often, failureThreshold: 1, exec: {command: [test, -e, /tmp/started]}}
  steps:
    - wait: {event: Unhealthy}
    - note: {log: idle}
    - exec: touch /tmp/started
  until: ready

- name: startup-fails
  script: trap 'echo got SIGTERM; exit 7' TERM; touch /tmp/trapped; hang
  container:
    startupProbe:
      <<: *often
      failureThreshold: 2
      exec: {command: [sh, -c, ". /etc/prelude.sh; await 'test -e /tmp/trapped'; echo no; exit 1"]}

- name: initial-delay
  script: idle
  container: {readinessProbe: {initialDelaySeconds: 3600, periodSeconds: 1, exec: {command: ["true"]}}}
  steps: [{wait: {log: idle}}, {exec: "true"}]
  until: {status: {/containerStatuses/0/started: true}}

- name: exec-probe-times-out
  script: idle
  container: {readinessProbe: {periodSeconds: 5, timeoutSeconds: 10, exec: {command: [sleep, "9999"]}}}
  until: {event: Unhealthy}
  slow: true
  differs:
    because: CRI-O reports a timeout as the command's own failure, in conmon's words.
    source: cri-o internal/oci/runtime_oci.go, ExecSyncContainer
    stub:
      events:
        - Normal Pulled Container image "localhost/plain:1" already present on machine
        - "Normal Created Created container: main"
        - Normal Started Started container main
        - "Warning Unhealthy Readiness probe failed: command timed out"

- name: http-probe-request
  script: |
    page check 'echo "$REQUEST_METHOD $REQUEST_URI $HTTP_HOST $HTTP_USER_AGENT $HTTP_ACCEPT $HTTP_X_TOKEN" >/tmp/new
      mv /tmp/new /tmp/seen; answer "200 OK"'
    serve; await 'test -s /tmp/seen'; cat /tmp/seen; idle
  container:
    ports: [{name: web, containerPort: 8080}]
    # This holds the other probes back until there is a server.
    startupProbe: &until-listening {<<: *often, exec: {command: [sh, -c, ". /etc/prelude.sh; await listening"]}}
    readinessProbe:
      <<: *often
      httpGet: {port: web, path: "cgi-bin/check?deep=1", httpHeaders: [{name: X-Token, value: sesame}]}
  steps: [{wait: {log: idle}}]
  until: ready

- name: http-probe-overrides-headers
  script: |
    page check 'echo "$HTTP_HOST $HTTP_USER_AGENT [$HTTP_ACCEPT]" >/tmp/new; mv /tmp/new /tmp/seen; answer "204 No Content"'
    serve; await 'test -s /tmp/seen'; cat /tmp/seen; idle
  container:
    startupProbe: *until-listening
    readinessProbe:
      <<: *often
      httpGet:
        port: 8080
        path: /cgi-bin/check
        httpHeaders: [{name: Host, value: shop.test}, {name: User-Agent, value: mine}, {name: Accept, value: ""}]
  steps: [{wait: {log: idle}}]
  until: ready

- name: http-probe-fails
  script: page check 'answer "503 Busy"; echo not now'; serve; idle
  container: &probes-a-page
    startupProbe: *until-listening
    readinessProbe: {<<: *often, httpGet: {port: 8080, path: /cgi-bin/check}}
  until: {event: Unhealthy}

- name: http-probe-follows-redirect
  script: |
    page check 'answer "302 Found" "Location: /missing"'; serve; idle
  container: *probes-a-page
  until: {event: Unhealthy}

- name: http-probe-stays-on-its-host
  script: |
    page check 'answer "302 Found" "Location: http://other.invalid/"; printf moved'; serve; idle
  container: *probes-a-page
  steps: [{wait: ready}]
  until: ready

- name: http-probe-refused
  script: idle
  container: {readinessProbe: {<<: *often, httpGet: {port: 8080, path: /healthz}}}
  until: {event: Unhealthy}

- name: tcp-probe
  script: await 'test -e /tmp/go'; serve; idle
  container:
    ports: [{name: web, containerPort: 8080}]
    readinessProbe: {<<: *often, tcpSocket: {port: web}}
  steps: [{wait: {event: Unhealthy}}, {exec: touch /tmp/go}, {wait: {log: idle}}]
  until: ready

- name: probe-misses-loopback-server
  script: httpd -p 127.0.0.1:8080; idle
  container: {startupProbe: *until-listening, readinessProbe: {<<: *often, tcpSocket: {port: 8080}}}
  until: {event: Unhealthy}

- name: probe-names-unknown-port
  script: idle
  container: {readinessProbe: {<<: *often, httpGet: {port: nameless}}}
  until: {event: Unhealthy}

- name: readiness-gate
  script: idle
  spec: {readinessGates: [{conditionType: example.test/approved}]}
  until: {status: {/containerStatuses/0/ready: true}}
