apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machineconfigs.machineconfiguration.openshift.io
spec:
  group: machineconfiguration.openshift.io
  names:
    kind: MachineConfig
    plural: machineconfigs
    shortNames:
    - mc
    singular: machineconfig
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: >-
        .metadata.annotations.machineconfiguration\.openshift\.io/generated-by-controller-version
      name: GeneratedByController
      type: string
    - jsonPath: .spec.config.ignition.version
      name: IgnitionVersion
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: A part of the configuration of a pool's Nodes, or all parts merged.
        properties:
          spec:
            description: Files, units and kernel settings for the Nodes of the pools that select it.
            properties:
              baseOSExtensionsContainerImage:
                type: string
              config:
                description: An Ignition config, of version 2.2 or 3.0 to 3.5.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              extensions:
                items:
                  type: string
                type: array
              fips:
                type: boolean
              kernelArguments:
                items:
                  type: string
                type: array
              kernelType:
                description: "`default`, `realtime` or `64k-pages`."
                type: string
              osImageURL:
                type: string
            type: object
        required:
        - spec
        title: MachineConfig
        type: object
    served: true
    storage: true
