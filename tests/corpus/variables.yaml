# A container's variables, and where they come from.

- name: default-variables
  container: {command: [sh, -c, "tr '\\0' '\\n' </proc/1/environ | sort"]}
  differs:
    because: CRI-O starts from the default spec of runtime-tools, which sets TERM even without a terminal.
    source: cri-o vendor/github.com/opencontainers/runtime-tools/generate/generate.go
    stub:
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
          TERM=xterm

- name: own-variables-win
  script: show FROM_IMAGE OVERRIDDEN HOME HOSTNAME KUBERNETES_SERVICE_HOST EMPTY LINES
  container:
    image: entrypoint
    env:
      - {name: OVERRIDDEN, value: pod}
      - {name: HOME, value: /elsewhere}
      - {name: HOSTNAME, value: other}
      - {name: KUBERNETES_SERVICE_HOST, value: mine}
      - {name: EMPTY}
      - {name: LINES, value: "a=b\n c"}

- name: variable-expansion
  script: show EARLY LATE ESCAPED UNKNOWN TWICE SELF OF_IMAGE OF_SERVICE DOLLARS
  container:
    image: entrypoint
    env:
      - {name: EARLY, value: $(A)}
      - {name: A, value: a}
      - {name: LATE, value: <$(A)$(A)>}
      - {name: ESCAPED, value: $$(A)}
      - {name: UNKNOWN, value: $(NOBODY)}
      - {name: TWICE, value: $(ESCAPED)}
      - {name: SELF, value: $(SELF)}
      - {name: OF_IMAGE, value: $(FROM_IMAGE)}
      - {name: OF_SERVICE, value: $(KUBERNETES_SERVICE_PORT)}
      - {name: DOLLARS, value: $$ $A $}

- name: duplicate-variables
  script: show A BETWEEN
  container:
    env: [{name: A, value: first}, {name: BETWEEN, value: $(A)}, {name: A, value: $(A) and second}]

- name: key-references
  script: show PLAIN HIDDEN NOT_EXPANDED USES
  objects:
    - &settings {kind: ConfigMap, metadata: {name: settings}, data: {colour: red, formula: $(PLAIN)}}
    - &login {kind: Secret, metadata: {name: login}, stringData: {password: sesame}}
  container:
    env:
      - {name: PLAIN, valueFrom: {configMapKeyRef: {name: settings, key: colour}}}
      - {name: HIDDEN, valueFrom: {secretKeyRef: {name: login, key: password}}}
      - {name: NOT_EXPANDED, valueFrom: {configMapKeyRef: {name: settings, key: formula}}}
      - {name: USES, value: $(PLAIN) $(HIDDEN)}

- name: optional-references
  script: show NO_MAP NO_KEY NO_SECRET NO_SECRET_KEY KEPT
  objects: [*settings, *login]
  container:
    envFrom: [{configMapRef: {name: missing, optional: true}}, {secretRef: {name: missing, optional: true}}]
    env:
      - {name: NO_MAP, valueFrom: {configMapKeyRef: {name: missing, key: a, optional: true}}}
      - {name: NO_KEY, valueFrom: {configMapKeyRef: {name: settings, key: a, optional: true}}}
      - {name: NO_SECRET, valueFrom: {secretKeyRef: {name: missing, key: a, optional: true}}}
      - {name: NO_SECRET_KEY, valueFrom: {secretKeyRef: {name: login, key: a, optional: true}}}
      - {name: KEPT, value: earlier}
      - {name: KEPT, valueFrom: {configMapKeyRef: {name: settings, key: a, optional: true}}}

- name: missing-config-map-key
  script: echo ran
  objects: [*settings]
  container: {env: [{name: A, valueFrom: {configMapKeyRef: {name: settings, key: size}}}]}
  until: {waiting: CreateContainerConfigError}

- name: missing-secret-key
  script: echo ran
  objects: [*login]
  container: {env: [{name: A, valueFrom: {secretKeyRef: {name: login, key: user}}}]}
  until: {waiting: CreateContainerConfigError}

- name: missing-env-from
  script: echo ran
  container: {envFrom: [{secretRef: {name: missing}}]}
  until: {waiting: CreateContainerConfigError}

- name: config-map-comes-late
  script: show A
  container: {env: [{name: A, valueFrom: {configMapKeyRef: {name: settings, key: colour}}}]}
  steps: [{note: {waiting: CreateContainerConfigError}}, {create: *settings}]

- name: env-from-order
  script: show A B C P_A P_B USES
  objects:
    - {kind: ConfigMap, metadata: {name: first}, data: {A: map, B: map, C: map}}
    - {kind: Secret, metadata: {name: second}, stringData: {B: secret, C: secret}}
  container:
    envFrom: [{configMapRef: {name: first}}, {secretRef: {name: second}}, {prefix: P_, secretRef: {name: second}}]
    env: [{name: USES, value: $(C)}, {name: C, value: env}]

- name: env-from-odd-keys
  objects:
    - kind: ConfigMap
      metadata: {name: odd}
      data: {1st: odd, with-dash: odd, with.dot: odd}
      binaryData: {binary: b2Rk}
  container:
    command: [sh, -c, "tr '\\0' '\\n' </proc/1/environ | grep =odd | sort"]
    envFrom: [{configMapRef: {name: odd}}]
    env: [{name: "with space:", value: odd}]

- name: downward-variables
  script: show NAME NAMESPACE POD_UID LABEL NOTE ABSENT NODE ACCOUNT HOST_IP HOST_IPS POD_IP POD_IPS
  metadata: {labels: {tier: web}, annotations: {example.test/note: two words}}
  container:
    env:
      - {name: NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
      - {name: NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
      - {name: POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
      - {name: LABEL, valueFrom: {fieldRef: {fieldPath: "metadata.labels['tier']"}}}
      - {name: NOTE, valueFrom: {fieldRef: {fieldPath: "metadata.annotations['example.test/note']"}}}
      - {name: ABSENT, valueFrom: {fieldRef: {fieldPath: "metadata.labels['absent']"}}}
      - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
      - {name: ACCOUNT, valueFrom: {fieldRef: {fieldPath: spec.serviceAccountName}}}
      - {name: HOST_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
      - {name: HOST_IPS, valueFrom: {fieldRef: {fieldPath: status.hostIPs}}}
      - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
      - {name: POD_IPS, valueFrom: {fieldRef: {fieldPath: status.podIPs}}}

- name: resource-variables
  script: show CPU MILLIS MEMORY MEBIBYTES MEGABYTES REQUEST REQUESTED_MEMORY STORAGE
  container:
    resources: {limits: {cpu: 1250m, memory: 100Mi, ephemeral-storage: 1Gi}, requests: {cpu: 10m, memory: 1500Ki}}
    env:
      - {name: CPU, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
      - {name: MILLIS, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: 1m}}}
      - {name: MEMORY, valueFrom: {resourceFieldRef: {resource: limits.memory}}}
      - {name: MEBIBYTES, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi}}}
      - {name: MEGABYTES, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1M}}}
      - {name: REQUEST, valueFrom: {resourceFieldRef: {resource: requests.cpu}}}
      - {name: REQUESTED_MEMORY, valueFrom: {resourceFieldRef: {resource: requests.memory, divisor: 1Mi}}}
      - {name: STORAGE, valueFrom: {resourceFieldRef: {resource: limits.ephemeral-storage, divisor: 1Mi}}}

- name: unset-limits
  script: echo "$CPU millicores, $MEMORY bytes"; show REQUEST
  container:
    env:
      - {name: CPU, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: 1m}}}
      - {name: MEMORY, valueFrom: {resourceFieldRef: {resource: limits.memory}}}
      - {name: REQUEST, valueFrom: {resourceFieldRef: {resource: requests.memory}}}

- name: resources-of-another-container
  script: show THEIRS
  init: [{name: other, script: "true", resources: {limits: {memory: 64Mi}}}]
  container:
    env: [{name: THEIRS, valueFrom: {resourceFieldRef: {containerName: other, resource: limits.memory, divisor: 1Mi}}}]

- name: service-links
  script: env | grep -e ^MY_DB -e ^HEADLESS -e ^ALIAS | sort
  # The init container gives the kubelet's watch of Services the time to catch up.
  init: [{name: first, script: "true"}]
  spec: {enableServiceLinks: true}
  objects:
    - &database
      kind: Service
      metadata: {name: my-db}
      spec: {ports: [{name: sql-port, port: 5432}, {name: stats, port: 8125, protocol: UDP}]}
    - {kind: Service, metadata: {name: headless}, spec: {clusterIP: None, ports: [{port: 80}]}}
    - {kind: Service, metadata: {name: alias}, spec: {type: ExternalName, externalName: my-db.service-links.svc.cluster.local}}

- name: no-service-links
  script: env | grep -e ^MY_DB -e ^KUBERNETES_ | sort
  objects: [*database]
