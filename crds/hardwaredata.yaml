apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: hardwaredata.metal3.io
spec:
  group: metal3.io
  names:
    kind: HardwareData
    plural: hardwaredata
    shortNames:
    - hd
    singular: hardwaredata
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: The hardware of the BareMetalHost that has the same name.
        properties:
          spec:
            description: The result of a host's inspection.
            properties:
              hardware:
                description: A host's hardware.
                nullable: true
                properties:
                  cpu:
                    description: A host's processors.
                    properties:
                      arch:
                        type: string
                      count:
                        format: uint32
                        minimum: 0.0
                        type: integer
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  hostname:
                    type: string
                  nics:
                    items:
                      description: A network interface.
                      properties:
                        ip:
                          type: string
                        mac:
                          type: string
                        name:
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  ramMebibytes:
                    format: uint64
                    minimum: 0.0
                    type: integer
                  storage:
                    items:
                      description: A disk.
                      properties:
                        alternateNames:
                          items:
                            type: string
                          type: array
                        hctl:
                          type: string
                        model:
                          type: string
                        name:
                          type: string
                        rotational:
                          type: boolean
                        serialNumber:
                          type: string
                        sizeBytes:
                          format: uint64
                          minimum: 0.0
                          type: integer
                        vendor:
                          type: string
                        wwn:
                          type: string
                        wwnVendorExtension:
                          type: string
                        wwnWithExtension:
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                type: object
                x-kubernetes-preserve-unknown-fields: true
            type: object
        required:
        - spec
        title: HardwareData
        type: object
    served: true
    storage: true
