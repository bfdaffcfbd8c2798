apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machineconfigpools.machineconfiguration.openshift.io
spec:
  group: machineconfiguration.openshift.io
  names:
    kind: MachineConfigPool
    plural: machineconfigpools
    shortNames:
    - mcp
    singular: machineconfigpool
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.configuration.name
      name: Config
      type: string
    - jsonPath: .status.conditions[?(@.type=="Updated")].status
      name: Updated
      type: string
    - jsonPath: .status.conditions[?(@.type=="Updating")].status
      name: Updating
      type: string
    - jsonPath: .status.conditions[?(@.type=="Degraded")].status
      name: Degraded
      type: string
    - jsonPath: .status.machineCount
      name: MachineCount
      type: number
    - jsonPath: .status.readyMachineCount
      name: ReadyMachineCount
      type: number
    - jsonPath: .status.updatedMachineCount
      name: UpdatedMachineCount
      type: number
    - jsonPath: .status.degradedMachineCount
      name: DegradedMachineCount
      type: number
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: Nodes that have one configuration, and are updated a few at a time.
        properties:
          spec:
            description: Which Nodes get which MachineConfigs, and how fast.
            properties:
              configuration:
                description: >-
                  The rendered MachineConfig that the pool's Nodes should have. The controller
                  sets this field, not the user.
                properties:
                  apiVersion:
                    type: string
                  fieldPath:
                    type: string
                  kind:
                    type: string
                  name:
                    type: string
                  namespace:
                    type: string
                  resourceVersion:
                    type: string
                  source:
                    description: >-
                      The MachineConfigs that were merged into the rendered MachineConfig, in the
                      order of merging.
                    items:
                      properties:
                        apiVersion:
                          type: string
                        fieldPath:
                          description: A part of the object, such as `spec.containers[2]`.
                          type: string
                        kind:
                          type: string
                        name:
                          type: string
                        namespace:
                          type: string
                        resourceVersion:
                          type: string
                        uid:
                          type: string
                      type: object
                    type: array
                  uid:
                    type: string
                type: object
              machineConfigSelector:
                description: Selects the objects that meet all of its labels and expressions.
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
              maxUnavailable:
                description: >-
                  How many of the pool's Nodes may be unavailable at once, as a number or a
                  percentage. The default is 1.
                nullable: true
                x-kubernetes-int-or-string: true
              nodeSelector:
                description: Selects the objects that meet all of its labels and expressions.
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
              osImageStream:
                properties:
                  name:
                    maxLength: 253
                    minLength: 1
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                required:
                - name
                type: object
              paused:
                description: While this is true, no Node of the pool begins an update.
                type: boolean
              pinnedImageSets:
                items:
                  properties:
                    name:
                      maxLength: 253
                      minLength: 1
                      pattern: >-
                        ^([a-zA-Z0-9]|[a-zA-Z0-9][a-zA-Z0-9\-]{0,61}[a-zA-Z0-9])(\.([a-zA-Z0-9]|[a-zA-Z0-9][a-zA-Z0-9\-]{0,61}[a-zA-Z0-9]))*$
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 100
                type: array
            type: object
          status:
            description: |-
              The progress of the pool's Nodes towards its rendered MachineConfig. The counts are absent until the pool has been
              rendered once.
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
              configuration:
                description: The last configuration that every Node had.
                properties:
                  name:
                    type: string
                  source:
                    description: >-
                      The MachineConfigs that were merged into the rendered MachineConfig, in the
                      order of merging.
                    items:
                      properties:
                        apiVersion:
                          type: string
                        fieldPath:
                          description: A part of the object, such as `spec.containers[2]`.
                          type: string
                        kind:
                          type: string
                        name:
                          type: string
                        namespace:
                          type: string
                        resourceVersion:
                          type: string
                        uid:
                          type: string
                      type: object
                    type: array
                type: object
                x-kubernetes-preserve-unknown-fields: true
              degradedMachineCount:
                format: int32
                nullable: true
                type: integer
              machineCount:
                format: int32
                nullable: true
                type: integer
              observedGeneration:
                format: int64
                nullable: true
                type: integer
              readyMachineCount:
                format: int32
                nullable: true
                type: integer
              unavailableMachineCount:
                format: int32
                nullable: true
                type: integer
              updatedMachineCount:
                format: int32
                nullable: true
                type: integer
            type: object
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        title: MachineConfigPool
        type: object
    served: true
    storage: true
    subresources:
      status: {}
