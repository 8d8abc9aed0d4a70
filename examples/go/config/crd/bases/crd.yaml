apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: greetings.example.bulkhead.dev
spec:
  group: example.bulkhead.dev
  names: {kind: Greeting, plural: greetings, singular: greeting}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [name]
              properties:
                name: {type: string, description: Whom to greet.}
            status:
              type: object
              properties:
                message: {type: string, description: What the ConfigMap says.}
