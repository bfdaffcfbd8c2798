apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: faults.fauxmetal.test
spec:
  group: fauxmetal.test
  names:
    kind: Fault
    plural: faults
    singular: fault
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.type
      name: Type
      type: string
    - jsonPath: .spec.target.kind
      name: Kind
      type: string
    - jsonPath: .spec.target.name
      name: Target
      type: string
    - jsonPath: .spec.duration
      name: Duration
      type: string
    - jsonPath: .status.inForce
      name: In Force
      type: boolean
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Something that is wrong with emulated hosts or bound pods. Deleting it ends it.
        properties:
          spec:
            description: The type of fault to inject, and the object that it targets.
            properties:
              duration:
                description: How long the fault lasts, such as `90s` or `1h30m`. It is then deleted.
                nullable: true
                pattern: ^([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+$
                type: string
              persistent:
                description: |-
                  If true, a `kubelet-down` or `kubelet-unhealthy` fault continues after the host reboots. Otherwise the host's
                  next boot ends it.
                type: boolean
              target:
                description: The object whose hosts or pods are affected. It need not exist yet.
                properties:
                  kind:
                    description: >-
                      BareMetalHost (or host), Node, Machine, MachineSet, PersistentVolumeClaim (or
                      pvc), Pod or ServiceAccount (or sa), in any letter case.
                    pattern: >-
                      ^(?i)((baremetal)?hosts?|bmh|bmhost|nodes?|no|machines?|machinesets?|(persistentvolume)?claims?|pvc|pods?|po|serviceaccounts?|sa)$
                    type: string
                  name:
                    description: |-
                      The target's name. For a PersistentVolumeClaim, Pod or ServiceAccount, write `NAMESPACE/NAME`. The Pod name
                      `all`, without a namespace, stands for every pod.
                    minLength: 1
                    type: string
                required:
                - kind
                - name
                type: object
              type:
                description: The type of failure that a Fault injects.
                enum:
                - power-loss
                - kubelet-down
                - kubelet-unhealthy
                - never-joins
                - inspection-error
                - provision-error
                - deprovision-error
                - deprovision-hang
                - bmc-unreachable
                - power-off-ignored
                - network-partition
                - attach-error
                - detach-hang
                - api-outage
                - api-errors
                - stale-watch
                type: string
            required:
            - target
            - type
            type: object
          status:
            description: How far a fault has taken effect.
            nullable: true
            properties:
              inForce:
                default: false
                description: >-
                  Whether the fault has taken effect. Once this is true, the fault applies to
                  every later operation on its target.
                type: boolean
              since:
                description: |-
                  When the emulator first saw the fault. `spec.duration` counts from this time, and only a boot after this time
                  can end a fault that lasts until the next boot.
                format: date-time
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: Fault
        type: object
    served: true
    storage: true
    subresources:
      status: {}
