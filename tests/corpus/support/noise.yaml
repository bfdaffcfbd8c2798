# What differs from run to run, and is no part of an outcome. tests/e2e/corpus/normalise.rs applies these rules.

# Events with these messages are dropped, because they tell of a busy Node and not of the pod.
fromLoad:
  # The kubelet gives its watch of a Secret or a ConfigMap one second to start, and then tries again.
  - 'failed to sync (secret|configmap) cache'
  # A pod ended while the kubelet was refreshing one of its volumes.
  - 'object "[^"]*"/"[^"]*" not registered'
  # The Node authorizer has not yet seen the pod that gives the kubelet the right to read an object.
  - 'no relationship found between node'
  # An eviction took the runtime more than ten seconds.
  - 'Container runtime did not kill the pod within specified grace period'
  # A stub names each field that it ignores. That is not load, but no real kubelet has such an event.
  - 'is not honoured on a stub Node'

# A match of this that is an address, a UID, the Node's name or its allocatable is replaced by what it stands for.
word: '\b([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\d+([.-]\d+){3}|\d+ (bytes|millicores)|worker-\d+)\b'

# Then each of these patterns is replaced.
replacements:
  - ['\b[0-9a-f]{64}\b', '<container id>']
  # A stub's back-off follows the cluster's pace.
  - ['back-off \S+ restarting', 'back-off <duration> restarting']
  # The API server names the token's volume, and the kubelet the folder behind `..data`.
  - ['kube-api-access-\w{5}', 'kube-api-access-<suffix>']
  - ['\.\.\d{4}(_\d\d){5}\.\d+', '..<timestamp>']
  # `logs --timestamps` prints these.
  - ['\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{9}Z', '<time>']
