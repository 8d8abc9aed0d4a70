apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: puppets.test.bulkhead.dev}
spec:
  group: test.bulkhead.dev
  scope: Namespaced
  names: {kind: Puppet, plural: puppets}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
