steps:
  - apply:
      apiVersion: example.bulkhead.dev/v1
      kind: Greeting
      metadata: &hello {namespace: demo, name: hello}
      spec: {name: Ada}
  - expect:
      - apiVersion: v1
        kind: ConfigMap
        metadata: *hello
        data: {message: "Hello, Ada!"}
      - apiVersion: example.bulkhead.dev/v1
        kind: Greeting
        metadata: *hello
        status: {message: "Hello, Ada!"}

  # Someone else's edit is undone.
  - patch: {apiVersion: v1, kind: ConfigMap, metadata: *hello, data: {message: Go away.}}
  - expect: {apiVersion: v1, kind: ConfigMap, metadata: *hello, data: {message: "Hello, Ada!"}}

  # The plugin keeps no state, so it carries on after a restart.
  - restart
  - patch: {apiVersion: example.bulkhead.dev/v1, kind: Greeting, metadata: *hello, spec: {name: Zoë}}
  - expect: {apiVersion: v1, kind: ConfigMap, metadata: *hello, data: {message: "Hello, Zoë!"}}

  # The ConfigMap goes with its owner.
  - delete: {apiVersion: example.bulkhead.dev/v1, kind: Greeting, metadata: *hello}
  - absent: {apiVersion: v1, kind: ConfigMap, metadata: *hello}
