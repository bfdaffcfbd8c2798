apiVersion: v1
kind: Service
metadata:
  name: webhook-service
  namespace: system
  annotations:
    service.beta.openshift.io/serving-cert-secret-name: webhook-server-cert
spec:
  selector: {control-plane: controller-manager}
  ports:
    - {port: 443, targetPort: webhook-server}
