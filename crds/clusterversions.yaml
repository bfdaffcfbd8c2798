apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterversions.config.openshift.io
spec:
  group: config.openshift.io
  names:
    kind: ClusterVersion
    plural: clusterversions
    singular: clusterversion
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.history[?(@.state=="Completed")].version
      name: Version
      type: string
    - jsonPath: .status.conditions[?(@.type=="Available")].status
      name: Available
      type: string
    - jsonPath: .status.conditions[?(@.type=="Progressing")].status
      name: Progressing
      type: string
    - jsonPath: .status.conditions[?(@.type=="Progressing")].lastTransitionTime
      name: Since
      type: date
    - jsonPath: .status.conditions[?(@.type=="Progressing")].message
      name: Status
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: The OpenShift release that the cluster runs. There is one, named `version`.
        properties:
          spec:
            description: The identity of the cluster.
            properties:
              capabilities:
                properties:
                  additionalEnabledCapabilities:
                    items:
                      type: string
                    type: array
                  baselineCapabilitySet:
                    type: string
                type: object
              channel:
                type: string
              clusterID:
                description: The UUID that identifies the cluster.
                type: string
              desiredUpdate:
                properties:
                  architecture:
                    enum:
                    - Multi
                    - ""
                    type: string
                  force:
                    type: boolean
                  image:
                    type: string
                  version:
                    type: string
                type: object
                x-kubernetes-validations:
                - message: cannot set both Architecture and Image
                  rule: self.?architecture.orValue('') == '' || self.?image.orValue('') == ''
                - message: Version must be set if Architecture is set
                  rule: self.?architecture.orValue('') == '' || self.?version.orValue('') != ''
              overrides:
                items:
                  properties:
                    group:
                      type: string
                    kind:
                      type: string
                    name:
                      type: string
                    namespace:
                      type: string
                    unmanaged:
                      type: boolean
                  required:
                  - group
                  - kind
                  - name
                  - namespace
                  - unmanaged
                  type: object
                type: array
              upstream:
                type: string
            required:
            - clusterID
            type: object
          status:
            description: The releases that a cluster runs and has run.
            nullable: true
            properties:
              availableUpdates:
                items:
                  description: An OpenShift release.
                  properties:
                    image:
                      type: string
                    version:
                      type: string
                  required:
                  - image
                  - version
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                nullable: true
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
              desired:
                description: An OpenShift release.
                properties:
                  image:
                    type: string
                  version:
                    type: string
                required:
                - image
                - version
                type: object
                x-kubernetes-preserve-unknown-fields: true
              history:
                description: The cluster's installation and updates, the newest first.
                items:
                  description: One installation or update.
                  properties:
                    completionTime:
                      format: date-time
                      nullable: true
                      type: string
                    image:
                      type: string
                    startedTime:
                      format: date-time
                      nullable: true
                      type: string
                    state:
                      description: "`Completed` or `Partial`."
                      type: string
                    verified:
                      type: boolean
                    version:
                      type: string
                  required:
                  - image
                  - state
                  - verified
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              observedGeneration:
                format: int64
                type: integer
              versionHash:
                type: string
            required:
            - desired
            - observedGeneration
            - versionHash
            type: object
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        title: ClusterVersion
        type: object
    served: true
    storage: true
    subresources:
      status: {}
