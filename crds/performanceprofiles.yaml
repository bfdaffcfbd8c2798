apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: performanceprofiles.performance.openshift.io
spec:
  group: performance.openshift.io
  names:
    kind: PerformanceProfile
    plural: performanceprofiles
    singular: performanceprofile
  scope: Cluster
  versions:
  - name: v2
    schema:
      openAPIV3Schema:
        description: CPU partitioning, huge pages and the kernel for the Nodes of one pool.
        properties:
          spec:
            description: How the Nodes of one pool are tuned.
            properties:
              additionalKernelArgs:
                items:
                  type: string
                type: array
              cpu:
                description: Sets of CPUs, each written like `0-3,8`.
                properties:
                  balanceIsolated:
                    description: Whether the kernel balances load across the isolated CPUs. The default is true.
                    nullable: true
                    type: boolean
                  isolated:
                    type: string
                  offlined:
                    nullable: true
                    type: string
                  ovsDpdk:
                    nullable: true
                    type: string
                  reserved:
                    description: The CPUs that are reserved for the system, and so are not allocatable to pods.
                    type: string
                  shared:
                    nullable: true
                    type: string
                required:
                - isolated
                - reserved
                type: object
              globallyDisableIrqLoadBalancing:
                type: boolean
              hardwareTuning:
                description: CPU frequencies, in kHz.
                nullable: true
                properties:
                  isolatedCpuFreq:
                    format: int64
                    nullable: true
                    type: integer
                  reservedCpuFreq:
                    format: int64
                    nullable: true
                    type: integer
                type: object
              hugepages:
                description: Memory that is set aside at boot.
                nullable: true
                properties:
                  defaultHugepagesSize:
                    nullable: true
                    type: string
                  pages:
                    items:
                      description: A number of huge pages of one size.
                      properties:
                        count:
                          format: int32
                          type: integer
                        node:
                          description: >-
                            The NUMA node that gets the pages. If absent, the pages are spread over all
                            NUMA nodes.
                          format: int32
                          nullable: true
                          type: integer
                        size:
                          description: The size of a page, such as `2M` or `1G`.
                          type: string
                      type: object
                    type: array
                type: object
              kernelPageSize:
                default: 4k
                description: "`4k` or `64k`."
                type: string
              machineConfigLabel:
                additionalProperties:
                  type: string
                description: |-
                  The labels to put on the generated MachineConfig. If absent, it gets a role label whose value is what follows
                  the slash in the key of `nodeSelector`.
                type: object
              machineConfigPoolSelector:
                additionalProperties:
                  type: string
                description: >-
                  The pool selector of the generated KubeletConfig. If absent, all labels of the
                  profile's pool are used.
                type: object
              net:
                description: The tuning of network devices' queues.
                nullable: true
                properties:
                  devices:
                    items:
                      description: Selects the network devices to tune.
                      properties:
                        deviceID:
                          nullable: true
                          type: string
                        interfaceName:
                          nullable: true
                          type: string
                        vendorID:
                          nullable: true
                          type: string
                      type: object
                    type: array
                  userLevelNetworking:
                    nullable: true
                    type: boolean
                type: object
              nodeSelector:
                additionalProperties:
                  type: string
                description: >-
                  The labels of the Nodes to tune. Exactly one pool's `nodeSelector` must match
                  them.
                type: object
              numa:
                description: How the kubelet aligns a pod's resources.
                nullable: true
                properties:
                  topologyPolicy:
                    description: "`none`, `best-effort`, `restricted` or `single-numa-node`."
                    nullable: true
                    type: string
                type: object
              realTimeKernel:
                description: Whether to boot the real-time kernel.
                nullable: true
                properties:
                  enabled:
                    nullable: true
                    type: boolean
                type: object
              workloadHints:
                description: Hints about the workloads that the Nodes run, from which their tuning is chosen.
                nullable: true
                properties:
                  highPowerConsumption:
                    nullable: true
                    type: boolean
                  mixedCpus:
                    nullable: true
                    type: boolean
                  perPodPowerManagement:
                    nullable: true
                    type: boolean
                  realTime:
                    default: true
                    type: boolean
                type: object
            required:
            - cpu
            - nodeSelector
            type: object
          status:
            description: |-
              Whether the profile's MachineConfig, KubeletConfig, Tuned and RuntimeClass were generated. The MachineConfigPool's
              status tells whether the changes have reached the Nodes.
            nullable: true
            properties:
              conditions:
                description: "`Available`, `Upgradeable`, `Progressing` and `Degraded`, in this order."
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
              runtimeClass:
                nullable: true
                type: string
              tuned:
                description: "`namespace/name` of the generated Tuned."
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: PerformanceProfile
        type: object
    served: true
    storage: true
    subresources:
      status: {}
