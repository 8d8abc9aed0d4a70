# For the Python and JavaScript examples: with no schema to stop it, a Greeting with no spec makes them throw.
given:
  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: greetings.greeter.example.com}
    spec:
      group: greeter.example.com
      scope: Namespaced
      names: {kind: Greeting, plural: greetings}
      versions:
        - name: v1
          served: true
          storage: true
          subresources: {status: {}}
          schema:
            openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
steps:
  - apply: &greeting {apiVersion: greeter.example.com/v1, kind: Greeting, metadata: {name: hello}}
  # KeyError or TypeError.
  - log: "Error: "
  - log: backtrace=
  - log: app.
  - patch: {<<: *greeting, spec: {name: Ada}}
  - expect: {<<: *greeting, status: {message: "Hello, Ada!"}}

  # A failed host call is an exception too.
  - patch: {apiVersion: v1, kind: ConfigMap, metadata: {name: hello}, immutable: true}
  - patch: {<<: *greeting, spec: {name: Grace}}
  - log: field is immutable
