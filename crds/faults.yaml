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
            description: What is wrong, and with what.
            properties:
              duration:
                description: How long the fault lasts, such as `90s` or `1h30m`. It is then deleted.
                nullable: true
                pattern: ^([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+$
                type: string
              persistent:
                description: Makes `kubelet-down` and `kubelet-unhealthy` outlast boots.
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
                    description: >-
                      For a claim, a pod or a service account, `NAMESPACE/NAME`. The pod `all` stands
                      for every pod.
                    minLength: 1
                    type: string
                required:
                - kind
                - name
                type: object
              type:
                description: What goes wrong.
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
                description: Whether the emulator applies the fault to everything that happens from now on.
                type: boolean
              since:
                description: >-
                  When the emulator first saw the fault. The duration counts from here, and so
                  does "the next boot".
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
