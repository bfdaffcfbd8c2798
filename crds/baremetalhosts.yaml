apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: baremetalhosts.metal3.io
spec:
  group: metal3.io
  names:
    kind: BareMetalHost
    plural: baremetalhosts
    shortNames:
    - bmh
    - bmhost
    singular: baremetalhost
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.operationalStatus
      name: Status
      priority: 1
      type: string
    - jsonPath: .status.provisioning.state
      name: State
      type: string
    - jsonPath: .spec.consumerRef.name
      name: Consumer
      type: string
    - jsonPath: .spec.bmc.address
      name: BMC
      priority: 1
      type: string
    - jsonPath: .spec.online
      name: Online
      type: string
    - jsonPath: .status.errorType
      name: Error
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A physical server and its BMC, both emulated.
        properties:
          spec:
            description: The desired state of a host.
            properties:
              architecture:
                nullable: true
                type: string
              automatedCleaningMode:
                default: metadata
                description: How a host's disks are cleaned.
                enum:
                - metadata
                - disabled
                type: string
              bmc:
                description: How to reach the host's BMC. The address is validated and never contacted.
                properties:
                  address:
                    type: string
                  credentialsName:
                    description: A Secret in the host's namespace, with the keys `username` and `password`.
                    type: string
                  disableCertificateVerification:
                    type: boolean
                required:
                - address
                - credentialsName
                type: object
              bootMACAddress:
                nullable: true
                pattern: "[0-9a-fA-F]{2}(:[0-9a-fA-F]{2}){5}"
                type: string
              bootMode:
                description: The firmware interface that a host boots through.
                enum:
                - UEFI
                - UEFISecureBoot
                - legacy
                - null
                nullable: true
                type: string
              consumerRef:
                description: The object that has claimed the host, usually a Machine.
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
              customDeploy:
                description: A deploy step that replaces or accompanies the image.
                nullable: true
                properties:
                  method:
                    type: string
                required:
                - method
                type: object
              description:
                type: string
              disablePowerOff:
                type: boolean
              externallyProvisioned:
                description: The host came with its operating system, and is neither inspected nor wiped.
                type: boolean
              firmware:
                properties:
                  simultaneousMultithreadingEnabled:
                    enum:
                    - true
                    - false
                    type: boolean
                  sriovEnabled:
                    enum:
                    - true
                    - false
                    type: boolean
                  virtualizationEnabled:
                    enum:
                    - true
                    - false
                    type: boolean
                type: object
              hardwareProfile:
                description: >-
                  The name of a built-in profile, such as `dell`, which supplies the default for
                  `rootDeviceHints`.
                nullable: true
                type: string
              image:
                description: A disk image. It is never fetched.
                nullable: true
                properties:
                  checksum:
                    nullable: true
                    type: string
                  checksumType:
                    enum:
                    - md5
                    - sha256
                    - sha512
                    - auto
                    type: string
                  format:
                    enum:
                    - raw
                    - qcow2
                    - vdi
                    - vmdk
                    - live-iso
                    nullable: true
                    type: string
                  ociAuthSecretName:
                    type: string
                  url:
                    type: string
                required:
                - url
                type: object
              inspectionMode:
                description: How a host is inspected.
                enum:
                - disabled
                - agent
                - fast
                - null
                nullable: true
                type: string
              metaData:
                nullable: true
                properties:
                  name:
                    type: string
                  namespace:
                    type: string
                type: object
              networkData:
                nullable: true
                properties:
                  name:
                    type: string
                  namespace:
                    type: string
                type: object
              networkInterfaces:
                items:
                  properties:
                    hostNetworkAttachment:
                      properties:
                        name:
                          maxLength: 253
                          type: string
                        namespace:
                          maxLength: 63
                          type: string
                      type: object
                    macAddress:
                      pattern: ^[0-9a-fA-F]{2}(:[0-9a-fA-F]{2}){5}$
                      type: string
                    name:
                      pattern: ^[a-zA-Z0-9._-]+$
                      type: string
                    switchPort:
                      properties:
                        portID:
                          type: string
                        switchID:
                          pattern: ^[0-9a-fA-F]{2}(:[0-9a-fA-F]{2}){5}$
                          type: string
                      required:
                      - portID
                      - switchID
                      type: object
                  type: object
                type: array
              online:
                description: Whether the host should be powered on.
                type: boolean
              preprovisioningNetworkDataName:
                description: >-
                  A Secret in the host's namespace, with the network settings for inspection and
                  provisioning.
                nullable: true
                type: string
              raid:
                properties:
                  hardwareRAIDVolumes:
                    items:
                      properties:
                        controller:
                          type: string
                        level:
                          enum:
                          - "0"
                          - "1"
                          - "2"
                          - "5"
                          - "6"
                          - 1+0
                          - 5+0
                          - 6+0
                          type: string
                        name:
                          maxLength: 64
                          type: string
                        numberOfPhysicalDisks:
                          minimum: 1.0
                          type: integer
                        physicalDisks:
                          items:
                            type: string
                          type: array
                        rotational:
                          type: boolean
                        sizeGibibytes:
                          minimum: 0.0
                          type: integer
                      required:
                      - level
                      type: object
                    nullable: true
                    type: array
                  softwareRAIDVolumes:
                    items:
                      properties:
                        level:
                          enum:
                          - "0"
                          - "1"
                          - 1+0
                          type: string
                        physicalDisks:
                          items:
                            properties:
                              deviceName:
                                type: string
                              hctl:
                                type: string
                              minSizeGigabytes:
                                minimum: 0.0
                                type: integer
                              model:
                                type: string
                              rotational:
                                type: boolean
                              serialNumber:
                                type: string
                              vendor:
                                type: string
                              wwn:
                                type: string
                              wwnVendorExtension:
                                type: string
                              wwnWithExtension:
                                type: string
                            type: object
                          minItems: 2
                          type: array
                        rootVolume:
                          type: boolean
                        sizeGibibytes:
                          minimum: 0.0
                          type: integer
                      required:
                      - level
                      type: object
                    maxItems: 2
                    nullable: true
                    type: array
                type: object
              rootDeviceHints:
                description: Hints that select the disk to which the image is written.
                nullable: true
                properties:
                  deviceName:
                    nullable: true
                    type: string
                  hctl:
                    nullable: true
                    type: string
                  minSizeGigabytes:
                    format: int64
                    minimum: 0.0
                    nullable: true
                    type: integer
                  model:
                    nullable: true
                    type: string
                  rotational:
                    nullable: true
                    type: boolean
                  serialNumber:
                    nullable: true
                    type: string
                  vendor:
                    nullable: true
                    type: string
                  wwn:
                    nullable: true
                    type: string
                  wwnVendorExtension:
                    nullable: true
                    type: string
                  wwnWithExtension:
                    nullable: true
                    type: string
                type: object
              taints:
                items:
                  properties:
                    effect:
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
              userData:
                nullable: true
                properties:
                  name:
                    type: string
                  namespace:
                    type: string
                type: object
            required:
            - online
            type: object
          status:
            description: The observed state of a host.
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
              errorCount:
                default: 0
                format: uint32
                minimum: 0.0
                type: integer
              errorMessage:
                type: string
              errorType:
                description: The operation on a host that failed.
                enum:
                - registration error
                - provisioned registration error
                - inspection error
                - preparation error
                - provisioning error
                - power management error
                - servicing error
                - null
                nullable: true
                type: string
              goodCredentials:
                description: One version of a BMC Secret.
                properties:
                  credentials:
                    nullable: true
                    properties:
                      name:
                        type: string
                      namespace:
                        type: string
                    type: object
                  credentialsVersion:
                    description: The Secret's resourceVersion.
                    nullable: true
                    type: string
                type: object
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
              hardwareProfile:
                nullable: true
                type: string
              lastAttemptedImage:
                description: A disk image. It is never fetched.
                nullable: true
                properties:
                  checksum:
                    nullable: true
                    type: string
                  format:
                    nullable: true
                    type: string
                  url:
                    type: string
                required:
                - url
                type: object
                x-kubernetes-preserve-unknown-fields: true
              lastUpdated:
                format: date-time
                nullable: true
                type: string
              operationHistory:
                description: When each operation last ran.
                properties:
                  deprovision:
                    description: The start and end of an operation.
                    properties:
                      end:
                        format: date-time
                        nullable: true
                        type: string
                      start:
                        format: date-time
                        nullable: true
                        type: string
                    type: object
                  inspect:
                    description: The start and end of an operation.
                    properties:
                      end:
                        format: date-time
                        nullable: true
                        type: string
                      start:
                        format: date-time
                        nullable: true
                        type: string
                    type: object
                  provision:
                    description: The start and end of an operation.
                    properties:
                      end:
                        format: date-time
                        nullable: true
                        type: string
                      start:
                        format: date-time
                        nullable: true
                        type: string
                    type: object
                  register:
                    description: The start and end of an operation.
                    properties:
                      end:
                        format: date-time
                        nullable: true
                        type: string
                      start:
                        format: date-time
                        nullable: true
                        type: string
                    type: object
                type: object
              operationalStatus:
                description: >-
                  A host's operational status, such as whether it has an error. It is independent
                  of the provisioning state.
                enum:
                - ""
                - OK
                - discovered
                - error
                - delayed
                - detached
                - servicing
                type: string
              poweredOn:
                description: Whether the host was powered on when its BMC was last read.
                type: boolean
              provisioning:
                description: >-
                  A host's provisioning state, and the image and settings that were applied to
                  the host.
                properties:
                  ID:
                    type: string
                  bootMode:
                    description: The firmware interface that a host boots through.
                    enum:
                    - UEFI
                    - UEFISecureBoot
                    - legacy
                    - null
                    nullable: true
                    type: string
                  customDeploy:
                    description: A deploy step that replaces or accompanies the image.
                    nullable: true
                    properties:
                      method:
                        type: string
                    required:
                    - method
                    type: object
                  firmware:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  image:
                    description: A disk image. It is never fetched.
                    nullable: true
                    properties:
                      checksum:
                        nullable: true
                        type: string
                      format:
                        nullable: true
                        type: string
                      url:
                        type: string
                    required:
                    - url
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  raid:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  rootDeviceHints:
                    description: Hints that select the disk to which the image is written.
                    nullable: true
                    properties:
                      deviceName:
                        nullable: true
                        type: string
                      hctl:
                        nullable: true
                        type: string
                      minSizeGigabytes:
                        format: int64
                        nullable: true
                        type: integer
                      model:
                        nullable: true
                        type: string
                      rotational:
                        nullable: true
                        type: boolean
                      serialNumber:
                        nullable: true
                        type: string
                      vendor:
                        nullable: true
                        type: string
                      wwn:
                        nullable: true
                        type: string
                      wwnVendorExtension:
                        nullable: true
                        type: string
                      wwnWithExtension:
                        nullable: true
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  state:
                    type: string
                required:
                - ID
                - state
                type: object
                x-kubernetes-preserve-unknown-fields: true
              provisioningFailCount:
                default: 0
                format: uint32
                minimum: 0.0
                type: integer
              triedCredentials:
                description: One version of a BMC Secret.
                properties:
                  credentials:
                    nullable: true
                    properties:
                      name:
                        type: string
                      namespace:
                        type: string
                    type: object
                  credentialsVersion:
                    description: The Secret's resourceVersion.
                    nullable: true
                    type: string
                type: object
            required:
            - errorMessage
            - operationalStatus
            - poweredOn
            - provisioning
            type: object
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        title: BareMetalHost
        type: object
    served: true
    storage: true
    subresources:
      status: {}
