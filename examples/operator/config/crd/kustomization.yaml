resources:
  - bases/example.com_machineholds.yaml
