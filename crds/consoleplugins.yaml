apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: consoleplugins.console.openshift.io
spec:
  group: console.openshift.io
  names:
    kind: ConsolePlugin
    plural: consoleplugins
    singular: consoleplugin
  scope: Cluster
  versions:
  - name: v1
    schema:
      openAPIV3Schema:
        description: An extension of the web console. There is no console, so nothing acts on it.
        properties:
          spec:
            description: The plugin's settings. Any fields are accepted, and are stored unchanged.
            type: object
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        title: ConsolePlugin
        type: object
    served: true
    storage: true
