apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machineholds.example.com
spec:
  group: example.com
  names: {kind: MachineHold, plural: machineholds}
  scope: Cluster
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [machine]
              properties:
                machine: {type: string}
                reason: {type: string}
    # The conversion webhook renames its field.
    - name: v1alpha1
      served: true
      storage: false
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                machineName: {type: string}
                reason: {type: string}
