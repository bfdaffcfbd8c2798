apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machinesets.machine.openshift.io
spec:
  group: machine.openshift.io
  names:
    kind: MachineSet
    plural: machinesets
    singular: machineset
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.replicas
      name: Desired
      type: integer
    - jsonPath: .status.replicas
      name: Current
      type: integer
    - jsonPath: .status.readyReplicas
      name: Ready
      type: integer
    - jsonPath: .status.availableReplicas
      name: Available
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Keeps a number of like Machines in being.
        properties:
          spec:
            description: >-
              The number of Machines that a MachineSet should have, and the template from
              which it creates them.
            properties:
              deletePolicy:
                description: >-
                  Which Machines a scale-down deletes, once it has deleted those that are
                  annotated for deletion or have an error.
                enum:
                - Random
                - Newest
                - Oldest
                - null
                nullable: true
                type: string
              minReadySeconds:
                description: How long a Node must have been Ready before its Machine counts as available.
                format: int32
                type: integer
              replicas:
                default: 1
                format: int32
                type: integer
              selector:
                description: Selects the objects that meet all of its labels and expressions.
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
              template:
                description: What a set makes its Machines from.
                properties:
                  metadata:
                    description: >-
                      The labels and annotations that a MachineSet gives its Machines, or a Machine
                      its Node.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        type: object
                      generateName:
                        type: string
                      labels:
                        additionalProperties:
                          type: string
                        type: object
                      name:
                        type: string
                      namespace:
                        type: string
                      ownerReferences:
                        items:
                          properties:
                            apiVersion:
                              type: string
                            blockOwnerDeletion:
                              type: boolean
                            controller:
                              type: boolean
                            kind:
                              type: string
                            name:
                              type: string
                            uid:
                              type: string
                          required:
                          - apiVersion
                          - kind
                          - name
                          - uid
                          type: object
                        type: array
                    type: object
                  spec:
                    description: The desired state of a Machine.
                    properties:
                      lifecycleHooks:
                        description: Hooks with which other controllers pause a Machine's deletion.
                        properties:
                          preDrain:
                            description: >-
                              While this list has a hook, the Node of a Machine that is being deleted is
                              neither cordoned nor drained.
                            items:
                              description: A hook that pauses a Machine's deletion until its owner removes it.
                              properties:
                                name:
                                  maxLength: 256
                                  minLength: 3
                                  pattern: >-
                                    ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                                  type: string
                                owner:
                                  description: The controller or person that is responsible for removing the hook.
                                  maxLength: 512
                                  minLength: 3
                                  type: string
                              required:
                              - name
                              - owner
                              type: object
                            type: array
                            x-kubernetes-list-map-keys:
                            - name
                            x-kubernetes-list-type: map
                          preTerminate:
                            description: |-
                              While this list has a hook, a Machine that is being deleted keeps its instance: its host is not wiped, or its VM
                              is not deleted.
                            items:
                              description: A hook that pauses a Machine's deletion until its owner removes it.
                              properties:
                                name:
                                  maxLength: 256
                                  minLength: 3
                                  pattern: >-
                                    ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                                  type: string
                                owner:
                                  description: The controller or person that is responsible for removing the hook.
                                  maxLength: 512
                                  minLength: 3
                                  type: string
                              required:
                              - name
                              - owner
                              type: object
                            type: array
                            x-kubernetes-list-map-keys:
                            - name
                            x-kubernetes-list-type: map
                        type: object
                      metadata:
                        description: Labels and annotations for the Machine's Node.
                        properties:
                          annotations:
                            additionalProperties:
                              type: string
                            type: object
                          generateName:
                            type: string
                          labels:
                            additionalProperties:
                              type: string
                            type: object
                          name:
                            type: string
                          namespace:
                            type: string
                          ownerReferences:
                            items:
                              properties:
                                apiVersion:
                                  type: string
                                blockOwnerDeletion:
                                  type: boolean
                                controller:
                                  type: boolean
                                kind:
                                  type: string
                                name:
                                  type: string
                                uid:
                                  type: string
                              required:
                              - apiVersion
                              - kind
                              - name
                              - uid
                              type: object
                            type: array
                        type: object
                      providerID:
                        description: >-
                          The provider's ID for the Machine's server. The Machine's Node has the same
                          `spec.providerID`.
                        nullable: true
                        type: string
                      providerSpec:
                        description: The provider's own configuration.
                        properties:
                          value:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        type: object
                      taints:
                        description: Taints for the Machine's Node.
                        items:
                          properties:
                            effect:
                              description: "`NoSchedule`, `PreferNoSchedule` or `NoExecute`."
                              type: string
                            key:
                              type: string
                            timeAdded:
                              format: date-time
                              type: string
                            value:
                              type: string
                          required:
                          - effect
                          - key
                          type: object
                        type: array
                    type: object
                type: object
            type: object
          status:
            description: How many Machines a set has. Machines that are being deleted do not count.
            nullable: true
            properties:
              availableReplicas:
                format: int32
                type: integer
              errorMessage:
                nullable: true
                type: string
              errorReason:
                nullable: true
                type: string
              fullyLabeledReplicas:
                format: int32
                type: integer
              labelSelector:
                description: The selector as a string, for the scale subresource.
                type: string
              observedGeneration:
                format: int64
                type: integer
              readyReplicas:
                format: int32
                type: integer
              replicas:
                default: 0
                format: int32
                type: integer
            type: object
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        title: MachineSet
        type: object
        x-kubernetes-validations:
        - fieldPath: .spec.selector
          message: selector is immutable
          reason: FieldValueForbidden
          rule: "((has(self.spec) && has(self.spec.selector) && has(self.spec.selector.matchLabels) && size(self.spec.selector.matchLabels) > 0) ? (has(oldSelf.spec) && has(oldSelf.spec.selector) && has(oldSelf.spec.selector.matchLabels) && size(oldSelf.spec.selector.matchLabels) > 0) && self.spec.selector.matchLabels == oldSelf.spec.selector.matchLabels : !(has(oldSelf.spec) && has(oldSelf.spec.selector) && has(oldSelf.spec.selector.matchLabels) && size(oldSelf.spec.selector.matchLabels) > 0)) && ((has(self.spec) && has(self.spec.selector) && has(self.spec.selector.matchExpressions) && size(self.spec.selector.matchExpressions) > 0) ? (has(oldSelf.spec) && has(oldSelf.spec.selector) && has(oldSelf.spec.selector.matchExpressions) && size(oldSelf.spec.selector.matchExpressions) > 0) && self.spec.selector.matchExpressions == oldSelf.spec.selector.matchExpressions : !(has(oldSelf.spec) && has(oldSelf.spec.selector) && has(oldSelf.spec.selector.matchExpressions) && size(oldSelf.spec.selector.matchExpressions) > 0))"
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.labelSelector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
