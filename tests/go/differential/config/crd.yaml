apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: probes.differential.bulkhead.dev}
spec:
  group: differential.bulkhead.dev
  names: {kind: Probe, plural: probes, singular: probe}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                size: {type: integer, minimum: 0}
                tags: {type: array, items: {type: string}}
            status:
              type: object
              properties:
                phase: {type: string}
