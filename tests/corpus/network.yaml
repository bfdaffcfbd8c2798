# Services and DNS. Every name is the cluster's own, and addresses in 192.0.2.0/24 are only looked up.

- name: containers-share-loopback
  script: await listening; wget -qO- 127.0.0.1:8080
  init: [{name: server, restartPolicy: Always, script: "trap 'exit 0' TERM; serve; hang"}]

- name: service-keeps-source-address
  script: await 'timeout 20 wget -qO- web.service-keeps-source-address.svc.cluster.local.'; wget -qO- web/cgi-bin/caller
  objects:
    - kind: Pod
      metadata: {name: server}
      spec:
        containers:
          - name: main
            ports: [{name: web, containerPort: 8080}]
            script: page caller 'answer "200 OK"; echo "$REMOTE_ADDR" | tr -d "[]f:"'; serve; idle
    - {kind: Service, metadata: {name: web}, spec: {selector: {pod: server}, ports: [{port: 80, targetPort: web}]}}

- name: service-without-endpoints
  # Once the later Service answers, the Node knows the earlier one too. That answer also shows that a pod reaches itself.
  script: |
    serve; await 'timeout 20 wget -qO- web.service-without-endpoints.svc.cluster.local.'
    try 'nc -w 30 empty 80 </dev/null' 'nc -w 30 127.0.0.1 81 </dev/null'
  objects:
    - {kind: Service, metadata: {name: empty}, spec: {selector: {pod: nobody}, ports: [{port: 80}]}}
    - &web {kind: Service, metadata: {name: web}, spec: {selector: {pod: demo}, ports: [{name: http, port: 80, targetPort: 8080}]}}

- name: dns-service
  script: |
    zone=dns-service.svc.cluster.local.; await "resolves web.$zone"
    lookup a web.$zone; lookup a WEB.$zone; lookup aaaa web.$zone; lookup a missing.$zone
    lookup a kubernetes.default.svc.cluster.local.
  objects: [*web]

- name: dns-srv
  script: |
    zone=dns-srv.svc.cluster.local.; await "resolves web.$zone"
    lookup srv _http._tcp.web.$zone; lookup srv _http._udp.web.$zone
  objects: [*web]

- name: dns-ptr
  script: |
    name=web.dns-ptr.svc.cluster.local.; await "resolves $name"
    name_of "$(lookup a $name | sed -n 's/^Address: //p')"
  objects: [*web]

- name: dns-headless
  script: |
    name=db.dns-headless.svc.cluster.local.; await "resolves $name"
    lookup a $name; lookup a first.$name; lookup a 192-0-2-2.$name; lookup srv _sql._tcp.$name; name_of 192.0.2.1
  objects:
    - &headless {kind: Service, metadata: {name: db}, spec: {clusterIP: None, ports: [{name: sql, port: 5432}]}}
    - &slice
      apiVersion: discovery.k8s.io/v1
      kind: EndpointSlice
      metadata: {name: db, labels: {kubernetes.io/service-name: db}}
      addressType: IPv4
      ports: [{name: sql, port: 5432}]
      endpoints:
        - {addresses: [192.0.2.1], hostname: first}
        - {addresses: [192.0.2.2]}
        - {addresses: [192.0.2.3], conditions: {ready: false}}

- name: dns-many-addresses
  script: name=db.dns-many-addresses.svc.cluster.local.; await "resolves $name"; lookup a $name | grep -c ^Address
  objects:
    - *headless
    - <<: *slice
      endpoints: [{addresses: [192.0.2.11]}, {addresses: [192.0.2.12]}, {addresses: [192.0.2.13]}, {addresses: [192.0.2.14]},
        {addresses: [192.0.2.15]}, {addresses: [192.0.2.16]}, {addresses: [192.0.2.17]}, {addresses: [192.0.2.18]},
        {addresses: [192.0.2.19]}, {addresses: [192.0.2.20]}, {addresses: [192.0.2.21]}, {addresses: [192.0.2.22]},
        {addresses: [192.0.2.23]}, {addresses: [192.0.2.24]}, {addresses: [192.0.2.25]}]

- name: dns-subdomain
  script: name=group.dns-subdomain.svc.cluster.local.; await "resolves $name"; lookup a first.$name
  objects: [{kind: Service, metadata: {name: group}, spec: {clusterIP: None, selector: {pod: demo}}}]
  spec: {hostname: first, subdomain: group}

- name: dns-external-name
  script: |
    zone=dns-external-name.svc.cluster.local.; await "resolves web.$zone"
    lookup cname alias.$zone; lookup a alias.$zone
  objects:
    - {kind: Service, metadata: {name: alias}, spec: {type: ExternalName, externalName: web.dns-external-name.svc.cluster.local}}
    - *web

- name: dns-pod-record
  script: |
    await 'resolves web.dns-pod-record.svc.cluster.local.'
    lookup a "$(hostname -i | tr . -).dns-pod-record.pod.cluster.local."; lookup txt dns-version.cluster.local.
  objects: [*web]
