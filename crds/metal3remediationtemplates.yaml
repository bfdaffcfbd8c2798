apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: metal3remediationtemplates.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: Metal3RemediationTemplate
    plural: metal3remediationtemplates
    shortNames:
    - m3rt
    - m3remediationtemplate
    - m3remediationtemplates
    - metal3rt
    - metal3remediationtemplate
    singular: metal3remediationtemplate
  scope: Namespaced
  versions:
  - name: v1beta1
    schema:
      openAPIV3Schema:
        description: Named by a MachineHealthCheck, it has unhealthy Machines power-cycled.
        properties:
          spec:
            description: >-
              The template from which a MachineHealthCheck creates a Metal3Remediation for
              each unhealthy Machine.
            properties:
              template:
                description: >-
                  The content that is copied into each Metal3Remediation that is created from the
                  template.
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
                required:
                - spec
                type: object
            required:
            - template
            type: object
          status:
            description: The status of a Metal3RemediationTemplate. No controller writes it.
            nullable: true
            properties:
              status:
                default: {}
                description: The progress of a remediation.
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
            type: object
        required:
        - spec
        title: Metal3RemediationTemplate
        type: object
    served: true
    storage: true
    subresources:
      status: {}
  - name: v1alpha5
    schema:
      openAPIV3Schema:
        description: Named by a MachineHealthCheck, it has unhealthy Machines power-cycled.
        properties:
          spec:
            description: >-
              The template from which a MachineHealthCheck creates a Metal3Remediation for
              each unhealthy Machine.
            properties:
              template:
                description: >-
                  The content that is copied into each Metal3Remediation that is created from the
                  template.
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
                required:
                - spec
                type: object
            required:
            - template
            type: object
          status:
            description: The status of a Metal3RemediationTemplate. No controller writes it.
            nullable: true
            properties:
              status:
                default: {}
                description: The progress of a remediation.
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
            type: object
        required:
        - spec
        title: Metal3RemediationTemplate
        type: object
    served: true
    storage: false
    subresources:
      status: {}
