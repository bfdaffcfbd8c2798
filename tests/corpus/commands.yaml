# What a container runs, where, and with which streams.

- name: image-entrypoint-and-cmd
  container: {image: entrypoint}

- name: args-replace-cmd
  container: {image: entrypoint, args: [one, two words, ""]}

- name: command-drops-cmd
  container: {image: entrypoint, command: [echo, command]}

- name: command-and-args
  container: {image: entrypoint, command: [printf, '[%s]\n'], args: [one, two words, "", "*"]}

- name: args-without-entrypoint
  container: {args: [echo, only args]}

- name: command-expansion
  container:
    image: entrypoint
    command: [printf, '[%s]\n', $(A)]
    args: [$(A)$(A), $$(A), $$$(A), $(UNKNOWN), $A, $$, a$, $(A, $(), $(FROM_IMAGE), $(B), $(HOSTNAME)]
    env: [{name: A, value: a}, {name: B, value: $$(A)}]

- name: command-found-by-own-path
  init: [{name: install, script: "printf '#!/bin/sh\\necho found $0\\n' >/shared/tool; chmod +x /shared/tool"}]
  container: {command: [tool], env: [{name: PATH, value: "/shared:/bin"}]}

- name: command-missing
  container: {command: [no-such-program]}
  differs:
    because: >-
      The message is the stub's own. Like containerd, a stub looks for the program when it starts the container.
      CRI-O does so when it creates the container, so on OpenShift the pod stays Pending with CreateContainerError.
    source: cri-o internal/oci/runtime_oci.go, CreateContainer; crun src/libcrun/container.c
    stub:
      status:
        containers:
          main: {state: "terminated 128 (StartError) cannot run no-such-program: No such file or directory (os error 2)"}
      events:
        - Normal Pulled Container image "localhost/plain:1" already present on machine
        - "Normal Created Created container: main"
        - "Warning Failed Error: cannot run no-such-program: No such file or directory (os error 2)"

- name: working-dir-of-image
  script: pwd; cat from-image
  container: {image: entrypoint}

- name: working-dir-is-created
  script: pwd; stat -c %a . ..; try 'touch file'
  container: {image: entrypoint, workingDir: /new/folder}

- name: process-one
  script: |
    echo "pid $$, parent $PPID, in $PWD, umask $(umask)"
    kill -TERM 1; echo "a signal without a handler is ignored"

- name: exit-code
  script: echo failing; exit 42

- name: stdin-is-empty
  script: cat; echo "cat ended with $?"; tty; test -t 1 || echo stdout is no terminal

- name: stdin-stays-open
  container: {command: [sh, -c, "echo reading; exec sh"], stdin: true}
  steps: [{wait: {log: reading}}, {exec: echo still there}]
  until: ready

- name: tty
  # CRI-O would keep a terminal's carriage returns in the log, and containerd drops them.
  script: stty -onlcr; tty; test -t 1 && echo stdout is a terminal; show TERM
  container: {stdin: true, tty: true}
  differs:
    because: A stub's terminal is one of the machine's, and the container sees it only as its console.
    source: src/backends/containers/process.rs
    stub: {logs: {main: "/dev/console\nstdout is a terminal\nTERM=xterm\n"}}

- name: stdin-once-ends-with-attach
  script: echo reading; cat; echo "cat ended with $?"
  container: {stdin: true, stdinOnce: true}
  steps: [{wait: {log: reading}}, {kubectl: {args: attach demo --stdin --quiet}}]
  # containerd detaches at the end of the input, before or after the last line has come.
  ignore: [/commands]

- name: exec-surroundings
  script: echo note >/tmp/note; idle
  container: {image: entrypoint, env: [{name: OWN, value: own}], securityContext: {runAsUser: 1000}}
  steps:
    - wait: {log: idle}
    - exec: id; pwd; show OWN FROM_IMAGE HOME HOSTNAME; cat /tmp/note; echo "parent $PPID"
  until: ready

- name: exec-streams
  script: idle
  steps:
    - wait: {log: idle}
    - kubectl: {args: "exec demo -- sh -c 'echo out; echo err >&2'"}
    - kubectl: {args: "exec demo -- sh -c 'exit 3'"}
    - kubectl: {args: exec demo --stdin -- tr a-z A-Z, input: "input\n"}
    - kubectl: {args: "exec demo -- echo $(HOSTNAME) $$"}
  until: ready

- name: log-options
  script: seq 5; printf 'no line break'
  steps:
    - wait: finished
    - kubectl: {args: logs demo --limit-bytes 4}
    - kubectl: {args: logs demo --timestamps --limit-bytes 33}
    - kubectl: {args: logs demo --previous}
    - kubectl: {args: logs demo --follow}

- name: invalid-image-name
  container: {image: "quay.io/ACME/op::v1"}
  until: {waiting: InvalidImageName}
