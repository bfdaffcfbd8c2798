apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machinehealthchecks.machine.openshift.io
spec:
  group: machine.openshift.io
  names:
    kind: MachineHealthCheck
    plural: machinehealthchecks
    shortNames:
    - mhc
    - mhcs
    singular: machinehealthcheck
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.maxUnhealthy
      name: MaxUnhealthy
      type: string
    - jsonPath: .status.expectedMachines
      name: ExpectedMachines
      type: integer
    - jsonPath: .status.currentHealthy
      name: CurrentHealthy
      type: integer
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Has unhealthy Machines replaced or repaired.
        properties:
          spec:
            description: Which Machines are checked, and when one counts as unhealthy.
            properties:
              maxUnhealthy:
                default: 100%
                description: >-
                  A number or a percentage of the selected Machines. Remediation stops while more
                  than this many are not healthy.
                nullable: true
                pattern: ^((100|[0-9]{1,2})%|[0-9]+)$
                x-kubernetes-int-or-string: true
              nodeStartupTimeout:
                default: 10m
                description: >-
                  How long a Machine may be without a Node before it counts as unhealthy. `0`
                  turns this timeout off.
                pattern: ^(0|([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$
                type: string
              remediationTemplate:
                description: |-
                  A reference to a remediation template, such as a Metal3RemediationTemplate. If it is set, the health check does
                  not delete an unhealthy Machine. It creates a remediation object from the template, such as a Metal3Remediation,
                  and another controller repairs the Machine.
                nullable: true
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
              selector:
                description: Selects the Machines to check. An empty selector selects all Machines.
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
              unhealthyConditions:
                description: >-
                  A Machine is unhealthy once its Node has had any one of these conditions for
                  that entry's `timeout`.
                items:
                  description: >-
                    A Node condition that makes the Node's Machine unhealthy once it has had this
                    `status` for `timeout`.
                  properties:
                    status:
                      minLength: 1
                      type: string
                    timeout:
                      description: >-
                        How long the condition may last, such as `300s`. If this is absent, the Machine
                        is unhealthy at once.
                      pattern: ^([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+$
                      type: string
                    type:
                      minLength: 1
                      type: string
                  type: object
                minItems: 1
                type: array
            type: object
          status:
            description: The observed health of the selected Machines.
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
              currentHealthy:
                default: 0
                format: int32
                type: integer
              expectedMachines:
                default: 0
                description: >-
                  The number of Machines that the selector matches, including those that are
                  starting or being deleted.
                format: int32
                type: integer
              remediationsAllowed:
                default: 0
                description: >-
                  How many more Machines may stop being healthy before `maxUnhealthy` is exceeded
                  and remediation stops.
                format: int32
                type: integer
            type: object
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        title: MachineHealthCheck
        type: object
    served: true
    storage: true
    subresources:
      status: {}
