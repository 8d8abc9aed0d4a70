apiVersion: v1
kind: Service
metadata:
  name: webhook
spec:
  selector:
    app: sample-manager
  ports:
  - port: 443
    targetPort: webhook
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: validation
  annotations:
    cert-manager.io/inject-ca-from: sample-system/sample-serving-cert
webhooks:
- name: sampleclusters.infrastructure.cluster.x-k8s.io
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig:
    service:
      name: webhook
      path: /validate
  rules:
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    apiVersions: [v1beta1]
    resources: [sampleclusters]
    operations: [CREATE, UPDATE]
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: self-signed
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: serving-cert
spec:
  secretName: sample-webhook-tls
  dnsNames: [sample-webhook.sample-system.svc]
  issuerRef:
    name: sample-self-signed
