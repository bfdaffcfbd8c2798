apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machines.machine.openshift.io
spec:
  group: machine.openshift.io
  names:
    kind: Machine
    plural: machines
    singular: machine
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .metadata.labels['machine\.openshift\.io/instance-type']
      name: Type
      type: string
    - jsonPath: .metadata.labels['machine\.openshift\.io/region']
      name: Region
      type: string
    - jsonPath: .metadata.labels['machine\.openshift\.io/zone']
      name: Zone
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.nodeRef.name
      name: Node
      priority: 1
      type: string
    - jsonPath: .spec.providerID
      name: ProviderID
      priority: 1
      type: string
    - jsonPath: .metadata.annotations['machine\.openshift\.io/instance-state']
      name: State
      priority: 1
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: One server of the cluster, from its provisioning to its removal.
        properties:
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
          status:
            description: The observed state of a Machine.
            nullable: true
            properties:
              addresses:
                items:
                  properties:
                    address:
                      type: string
                    type:
                      description: For example `InternalIP` or `Hostname`.
                      type: string
                  required:
                  - address
                  - type
                  type: object
                type: array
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
              errorMessage:
                nullable: true
                type: string
              errorReason:
                nullable: true
                type: string
              lastUpdated:
                format: date-time
                nullable: true
                type: string
              nodeRef:
                description: The Machine's Node. Once set it is never cleared or renamed.
                nullable: true
                properties:
                  kind:
                    type: string
                  name:
                    minLength: 1
                    type: string
                  uid:
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              phase:
                description: Provisioning, Provisioned, Running, Deleting or Failed.
                nullable: true
                type: string
            type: object
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        title: Machine
        type: object
        x-kubernetes-validations:
        - fieldPath: .status.nodeRef
          message: "a Machine keeps its nodeRef: once set, it cannot be cleared or renamed"
          reason: FieldValueForbidden
          rule: "!has(oldSelf.status) || !has(oldSelf.status.nodeRef) || !has(oldSelf.status.nodeRef.name) || (has(self.status) && has(self.status.nodeRef) && has(self.status.nodeRef.name) && self.status.nodeRef.name == oldSelf.status.nodeRef.name)"
    served: true
    storage: true
    subresources:
      status: {}
