apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: webhooks}
rules:
  - {apiGroups: [webhooks.bulkhead.dev], resources: [gadgets], verbs: [list, watch, patch]}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.webhooks.bulkhead.dev}
spec:
  group: webhooks.bulkhead.dev
  names: {kind: Gadget, plural: gadgets, singular: gadget}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, properties: {metres: {type: integer}, url: {type: string}}}
    - name: v2
      served: true
      storage: false
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, properties: {centimetres: {type: integer}, url: {type: string}}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: webhooks}
webhooks:
  - name: mgadget.kb.io
    clientConfig:
      service: {namespace: system, name: webhook-service, path: /mutate-webhooks-bulkhead-dev-v1-gadget}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    rules:
      - {apiGroups: [webhooks.bulkhead.dev], apiVersions: [v1], resources: [gadgets], operations: [CREATE, UPDATE]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: webhooks}
webhooks:
  - name: vgadget.kb.io
    clientConfig:
      service: {namespace: system, name: webhook-service, path: /validate-webhooks-bulkhead-dev-v1-gadget}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    rules:
      - {apiGroups: [webhooks.bulkhead.dev], apiVersions: [v1], resources: [gadgets], operations: [CREATE, UPDATE]}
