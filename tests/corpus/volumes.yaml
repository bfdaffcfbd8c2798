# Volumes, and how they are mounted.

- name: config-map-volume
  script: cd /data; ls -A; readlink colour; readlink ..data; stat -c %a . ..data/; files *; try 'touch new' 'echo >colour'
  objects:
    - &settings {kind: ConfigMap, metadata: {name: settings}, data: {colour: red, size: large}, binaryData: {binary: Ynl0ZXM=}}
  container: &data {volumeMounts: [{name: data, mountPath: /data}]}
  spec: &of-settings {volumes: [{name: data, configMap: {name: settings}}]}

- name: config-map-items
  script: cd /data; ls; readlink deep; stat -c %a deep/ deep/er; files renamed deep/er/size
  objects: [*settings]
  container: *data
  spec:
    volumes:
      - name: data
        configMap: {name: settings, defaultMode: 0440, items: [{key: colour, path: renamed}, {key: size, path: deep/er/size, mode: 0755}]}

- name: secret-volume
  script: cd /data; ls -A; stat -c %a .; files *; try 'touch new'
  objects:
    - &login {kind: Secret, metadata: {name: login}, stringData: {password: sesame, .hidden: dot}}
  container: *data
  spec: {volumes: [{name: data, secret: {secretName: login, defaultMode: 0400}}]}

- name: optional-volumes
  script: for folder in /no-map /no-secret /no-key; do echo $folder:; ls -A $folder; done
  objects: [*settings]
  container:
    volumeMounts: [{name: a, mountPath: /no-map}, {name: b, mountPath: /no-secret}, {name: c, mountPath: /no-key}]
  spec:
    volumes:
      - {name: a, configMap: {name: missing, optional: true}}
      - {name: b, secret: {secretName: missing, optional: true}}
      - {name: c, configMap: {name: settings, optional: true, items: [{key: missing, path: a}, {key: size, path: b}]}}

- name: missing-config-map-volume
  script: echo ran
  container: *data
  spec: *of-settings
  until: {event: FailedMount}
  differs:
    because: &repeats A stub repeats the event's message in the status, where it outlasts the event.
    source: &repeating src/controllers/kubelet/pod/status.rs
    stub:
      status:
        containers:
          main:
            state: 'waiting (ContainerCreating) MountVolume.SetUp failed for volume "data" : configmap "settings" not found'

- name: missing-item
  script: echo ran
  objects: [*settings]
  container: *data
  spec: {volumes: [{name: data, configMap: {name: settings, items: [{key: missing, path: a}]}}]}
  until: {event: FailedMount}
  differs:
    because: *repeats
    source: *repeating
    stub:
      status:
        containers:
          main:
            state: 'waiting (ContainerCreating) MountVolume.SetUp failed for volume "data" : configmap references non-existent config key: missing'

- name: missing-secret-item
  script: echo ran
  objects: [*login]
  container: *data
  spec: {volumes: [{name: data, secret: {secretName: login, items: [{key: missing, path: a}]}}]}
  until: {event: FailedMount}
  differs:
    because: *repeats
    source: *repeating
    stub:
      status:
        containers:
          main:
            state: 'waiting (ContainerCreating) MountVolume.SetUp failed for volume "data" : references non-existent secret key: missing'

- name: secret-comes-late
  script: files /data/password
  container: *data
  spec: {volumes: [{name: data, secret: {secretName: login}}]}
  steps: [{wait: {event: FailedMount}}, {create: *login}]

- name: unused-volume-is-not-needed
  script: echo ran
  spec: *of-settings

- name: downward-volume
  script: cd /data; files name labels note sub/memory; grep example.test annotations
  metadata: {labels: {tier: web}, annotations: {example.test/note: "say \"hi\"\nagain"}}
  container: {<<: *data, resources: {limits: {memory: 64Mi}}}
  spec:
    volumes:
      - name: data
        downwardAPI:
          items:
            - {path: name, fieldRef: {fieldPath: metadata.name}, mode: 0400}
            - {path: labels, fieldRef: {fieldPath: metadata.labels}}
            - {path: annotations, fieldRef: {fieldPath: metadata.annotations}}
            - {path: note, fieldRef: {fieldPath: "metadata.annotations['example.test/note']"}}
            - {path: sub/memory, resourceFieldRef: {containerName: main, resource: limits.memory, divisor: 1Mi}}

- name: projected-volume
  script: cd /data; ls; files colour secret/password name; stat -L -c %a token; tr -cd . <token; echo
  objects: [*settings, *login]
  container: *data
  spec:
    volumes:
      - name: data
        projected:
          defaultMode: 0444
          sources:
            - configMap: {name: settings}
            - secret: {name: login, items: [{key: password, path: secret/password, mode: 0400}]}
            - secret: {name: missing, optional: true}
            - downwardAPI: {items: [{path: name, fieldRef: {fieldPath: metadata.name}}]}
            - serviceAccountToken: {path: token, audience: vault}

- name: token-volume
  script: cd /var/run/secrets/kubernetes.io/serviceaccount; stat -L -c '%n %a' token ca.crt; files namespace; try 'touch new'
  spec: {automountServiceAccountToken: true}

- name: volume-follows-its-source
  script: |
    echo reading; await 'grep blue /data/colour && test -e /data/shape -a ! -L /data/size'
    ls /data; files /data/colour /colour; show COLOUR
  objects: [*settings]
  container:
    volumeMounts: [{name: data, mountPath: /data}, {name: data, mountPath: /colour, subPath: colour}]
    env: [{name: COLOUR, valueFrom: {configMapKeyRef: {name: settings, key: colour}}}]
  spec: *of-settings
  steps:
    - wait: {log: reading}
    - patch: {kind: ConfigMap, metadata: {name: settings}, data: {colour: blue, size: null, shape: round}}
  slow: true

- name: labels-follow-the-pod
  script: echo reading; await 'grep tier /data/labels'; files /data/labels
  container: *data
  spec: {volumes: [{name: data, downwardAPI: {items: [{path: labels, fieldRef: {fieldPath: metadata.labels}}]}}]}
  steps:
    - wait: {log: reading}
    - patch: {kind: Pod, metadata: {name: demo, labels: {tier: web}}}
  slow: true

- name: sub-path-file
  script: ls /srv; files /srv/colour /etc/private; try 'test -L /srv/colour' 'echo >/srv/colour'
  objects: [*settings]
  container:
    volumeMounts: [{name: data, mountPath: /srv/colour, subPath: colour}, {name: data, mountPath: /etc/private, subPath: size}]
  spec: *of-settings

- name: sub-path-folder
  script: touch /part/file /named/file; cd /shared; find . | sort; stat -c %a a a/b
  container:
    env: [{name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
    volumeMounts: [{name: shared, mountPath: /part, subPath: a/b}, {name: shared, mountPath: /named, subPathExpr: of-$(POD)}]

- name: sub-path-expr-unknown
  script: echo ran
  container: {volumeMounts: [{name: shared, mountPath: /named, subPathExpr: $(NOBODY)}]}
  until: {waiting: CreateContainerConfigError}

- name: read-only-mount
  script: echo text >/shared/file; cat /view/file; try 'touch /view/new' 'rm -f /view/file'
  container: {volumeMounts: [{name: shared, mountPath: /view, readOnly: true}]}

- name: nested-mounts
  script: touch /srv/outer; ls /srv /srv/deep/inner
  objects: [*settings]
  container: {volumeMounts: [{name: data, mountPath: /srv/deep/inner}, {name: shared, mountPath: /srv}]}
  spec: *of-settings

- name: empty-dir
  script: stat -c %a /shared; ls -A /shared; try 'touch /shared/file' 'cp /bin/busybox /shared/true' /shared/true
  container: {securityContext: {runAsUser: 1000}}

- name: empty-dir-in-memory
  script: |
    stat -f -c %T /data; stat -c %a /data; df -k /data | awk 'NR == 2 {print $2}'
    try 'dd if=/dev/zero of=/data/big bs=1M count=2 status=none'; rm /data/big
  container: *data
  spec: {volumes: [{name: data, emptyDir: {medium: Memory, sizeLimit: 1Mi}}]}

- name: memory-volume-takes-the-limit
  script: df -k /data | awk 'NR == 2 {print $2}'
  container: {<<: *data, resources: {limits: {memory: 64Mi}}}
  spec: {volumes: [{name: data, emptyDir: {medium: Memory}}]}

- name: host-path-is-created
  script: stat -c '%n %F %a' /folder /file; touch /folder/note; ls /again
  container:
    volumeMounts: [{name: a, mountPath: /folder}, {name: b, mountPath: /file}, {name: c, mountPath: /again}]
  spec:
    volumes:
      - {name: a, hostPath: {path: /var/corpus/created, type: DirectoryOrCreate}}
      - {name: b, hostPath: {path: /var/corpus-file, type: FileOrCreate}}
      - {name: c, hostPath: {path: /var/corpus/created}}

- name: host-path-directory-missing
  script: echo ran
  container: *data
  spec: {volumes: [{name: data, hostPath: {path: /var/corpus-missing, type: Directory}}]}
  until: {event: FailedMount}
  differs:
    because: *repeats
    source: *repeating
    stub:
      status:
        containers:
          main:
            state: 'waiting (ContainerCreating) MountVolume.SetUp failed for volume "data" : hostPath type check failed: /var/corpus-missing is not a directory'

- name: host-path-file-missing
  script: echo ran
  container: *data
  spec: {volumes: [{name: data, hostPath: {path: /var/corpus-missing, type: File}}]}
  until: {event: FailedMount}
  differs:
    because: *repeats
    source: *repeating
    stub:
      status:
        containers:
          main:
            state: 'waiting (ContainerCreating) MountVolume.SetUp failed for volume "data" : hostPath type check failed: /var/corpus-missing is not a file'
