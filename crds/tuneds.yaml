apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: tuneds.tuned.openshift.io
spec:
  group: tuned.openshift.io
  names:
    kind: Tuned
    plural: tuneds
    singular: tuned
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Valid")].status
      name: Valid
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: TuneD profiles. They are stored, and no daemon applies them.
        properties:
          spec:
            description: TuneD profiles, and the Nodes that should have them.
            properties:
              managementState:
                pattern: ^(Managed|Unmanaged|Force|Removed)$
                type: string
              profile:
                items:
                  description: A profile in TuneD's own format.
                  properties:
                    data:
                      type: string
                    name:
                      minLength: 1
                      type: string
                  required:
                  - data
                  - name
                  type: object
                type: array
              recommend:
                items:
                  description: Which Nodes get a profile.
                  properties:
                    machineConfigLabels:
                      additionalProperties:
                        type: string
                      description: >-
                        The recommendation applies to the Nodes of the pools that select MachineConfigs
                        with these labels.
                      type: object
                    match:
                      items:
                        properties:
                          label:
                            type: string
                          match:
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          type:
                            enum:
                            - node
                            - pod
                            type: string
                          value:
                            type: string
                        required:
                        - label
                        type: object
                      type: array
                    operand:
                      properties:
                        debug:
                          type: boolean
                        tunedConfig:
                          properties:
                            reapply_sysctl:
                              type: boolean
                          type: object
                        verbosity:
                          type: integer
                      type: object
                    priority:
                      description: If several recommendations match a Node, the one with the lowest number wins.
                      format: int64
                      minimum: 0.0
                      type: integer
                    profile:
                      minLength: 1
                      type: string
                  required:
                  - priority
                  - profile
                  type: object
                type: array
            type: object
          status:
            description: The conditions of a Tuned or of a Profile.
            nullable: true
            properties:
              conditions:
                description: An object's conditions, one of each type.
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
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
            type: object
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        title: Tuned
        type: object
    served: true
    storage: true
    subresources:
      status: {}
