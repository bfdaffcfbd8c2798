apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: metal3remediations.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: Metal3Remediation
    plural: metal3remediations
    shortNames:
    - m3r
    - m3remediation
    singular: metal3remediation
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.strategy.retryLimit
      name: Retry limit
      type: string
    - jsonPath: .status.retryCount
      name: Retry count
      type: string
    - jsonPath: .status.lastRemediated
      name: Last Remediated
      type: string
    - jsonPath: .spec.strategy.type
      name: Strategy
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Asks for a power cycle of the Machine that owns it.
        properties:
          spec:
            description: How a Machine is to be repaired.
            properties:
              strategy:
                default:
                  retryLimit: 1
                  timeout: 10m0s
                  type: Reboot
                description: How the Machine is repaired, and how often that is tried.
                properties:
                  retryLimit:
                    default: 1
                    description: How many more power cycles may follow the first.
                    format: int32
                    type: integer
                  timeout:
                    default: 10m0s
                    description: >-
                      How long each power cycle has to make the Machine healthy, before the
                      remediation retries or gives up.
                    type: string
                  type:
                    default: Reboot
                    description: The type of remediation. Only `Reboot` is carried out.
                    type: string
                type: object
            type: object
          status:
            description: The progress of a remediation.
            nullable: true
            properties:
              lastRemediated:
                description: When the latest power cycle began.
                format: date-time
                nullable: true
                type: string
              phase:
                description: Running, Waiting, Deleting machine or Failed.
                nullable: true
                type: string
              retryCount:
                format: int32
                type: integer
            type: object
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        title: Metal3Remediation
        type: object
    served: true
    storage: true
    subresources:
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .spec.strategy.retryLimit
      name: Retry limit
      type: string
    - jsonPath: .status.retryCount
      name: Retry count
      type: string
    - jsonPath: .status.lastRemediated
      name: Last Remediated
      type: string
    - jsonPath: .spec.strategy.type
      name: Strategy
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    name: v1alpha5
    schema:
      openAPIV3Schema:
        description: Asks for a power cycle of the Machine that owns it.
        properties:
          spec:
            description: How a Machine is to be repaired.
            properties:
              strategy:
                default:
                  retryLimit: 1
                  timeout: 10m0s
                  type: Reboot
                description: How the Machine is repaired, and how often that is tried.
                properties:
                  retryLimit:
                    default: 1
                    description: How many more power cycles may follow the first.
                    format: int32
                    type: integer
                  timeout:
                    default: 10m0s
                    description: >-
                      How long each power cycle has to make the Machine healthy, before the
                      remediation retries or gives up.
                    type: string
                  type:
                    default: Reboot
                    description: The type of remediation. Only `Reboot` is carried out.
                    type: string
                type: object
            type: object
          status:
            description: The progress of a remediation.
            nullable: true
            properties:
              lastRemediated:
                description: When the latest power cycle began.
                format: date-time
                nullable: true
                type: string
              phase:
                description: Running, Waiting, Deleting machine or Failed.
                nullable: true
                type: string
              retryCount:
                format: int32
                type: integer
            type: object
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        title: Metal3Remediation
        type: object
    served: true
    storage: false
    subresources:
      status: {}
