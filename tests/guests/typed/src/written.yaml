# A CRD that is written by hand.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: letters.typed.bulkhead.dev
spec:
  group: typed.bulkhead.dev
  scope: Namespaced
  names: {kind: Letter, plural: letters}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object}
