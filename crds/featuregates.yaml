apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: featuregates.config.openshift.io
spec:
  group: config.openshift.io
  names:
    kind: FeatureGate
    plural: featuregates
    singular: featuregate
  scope: Cluster
  versions:
  - name: v1
    schema:
      openAPIV3Schema:
        description: The features that are on and off. There is one, named `cluster`.
        properties:
          spec:
            description: The features that the administrator has asked to enable.
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: The features of each release that a cluster runs.
            nullable: true
            properties:
              featureGates:
                items:
                  description: The features of one release.
                  properties:
                    disabled:
                      default: []
                      items:
                        description: A feature gate, which can be enabled or disabled.
                        properties:
                          name:
                            type: string
                        required:
                        - name
                        type: object
                      type: array
                    enabled:
                      default: []
                      items:
                        description: A feature gate, which can be enabled or disabled.
                        properties:
                          name:
                            type: string
                        required:
                        - name
                        type: object
                      type: array
                    version:
                      type: string
                  required:
                  - version
                  type: object
                type: array
            type: object
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        title: FeatureGate
        type: object
    served: true
    storage: true
    subresources:
      status: {}
