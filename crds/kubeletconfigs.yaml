apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: kubeletconfigs.machineconfiguration.openshift.io
spec:
  group: machineconfiguration.openshift.io
  names:
    kind: KubeletConfig
    plural: kubeletconfigs
    singular: kubeletconfig
  scope: Cluster
  versions:
  - name: v1
    schema:
      openAPIV3Schema:
        description: Kubelet settings, which become a MachineConfig for each pool that is selected.
        properties:
          spec:
            description: Settings for the kubelets of some pools.
            properties:
              autoSizingReserved:
                description: >-
                  If true, the CPU and memory that are reserved for the system are computed from
                  the Node's size.
                nullable: true
                type: boolean
              kubeletConfig:
                description: Fields of a KubeletConfiguration.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              logLevel:
                description: The kubelet's log verbosity, from 0 to 10.
                format: int32
                maximum: 10.0
                minimum: 0.0
                nullable: true
                type: integer
              machineConfigPoolSelector:
                description: >-
                  Selects the MachineConfigPools to configure, by the labels on the pools, not on
                  their Nodes.
                nullable: true
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          description: The label's key.
                          type: string
                        operator:
                          description: "`In`, `NotIn`, `Exists` or `DoesNotExist`."
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
              tlsSecurityProfile:
                properties:
                  custom:
                    nullable: true
                    properties:
                      ciphers:
                        items:
                          type: string
                        type: array
                      minTLSVersion:
                        enum:
                        - VersionTLS10
                        - VersionTLS11
                        - VersionTLS12
                        - VersionTLS13
                        type: string
                    type: object
                  intermediate:
                    nullable: true
                    type: object
                  modern:
                    nullable: true
                    type: object
                  old:
                    nullable: true
                    type: object
                  type:
                    enum:
                    - Old
                    - Intermediate
                    - Modern
                    - Custom
                    type: string
                type: object
            type: object
          status:
            description: Whether a KubeletConfig was accepted.
            nullable: true
            properties:
              conditions:
                description: A history of the types `Success` and `Failure`, the newest last.
                items:
                  description: One observation about an object.
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      nullable: true
                      type: string
                    reason:
                      nullable: true
                      type: string
                    severity:
                      nullable: true
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - lastTransitionTime
                  - status
                  - type
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              observedGeneration:
                format: int64
                nullable: true
                type: integer
            type: object
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        title: KubeletConfig
        type: object
    served: true
    storage: true
    subresources:
      status: {}
