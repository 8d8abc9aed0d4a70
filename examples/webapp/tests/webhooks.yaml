# A WebApp is defaulted, validated and converted, and its workload follows it.
given:
  # It is in the old version, so it is applied as soon as the host can convert it.
  - &old
    apiVersion: examples.bulkhead.dev/v1alpha1
    kind: WebApp
    metadata: {name: shop}
    spec: {image: "registry.example:5000/shop:1.2"}
steps:
  - expect:
      - &app
        apiVersion: examples.bulkhead.dev/v1
        kind: WebApp
        metadata: {name: shop}
        spec: {image: {repository: "registry.example:5000/shop", tag: "1.2"}, replicas: 1}
      - &deployment
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: shop}
        spec: {replicas: 1, template: {spec: {containers: [{image: "registry.example:5000/shop:1.2"}]}}}

  # The validator sees both versions.
  - refused: {<<: *old, metadata: {name: other}, spec: {image: "shop:latest"}}
    message: latest can change at any time
  - restart
  - refused: {<<: *app, spec: {image: {tag: latest}}}
    verb: patch
    message: spec.image.tag

  - patch: {<<: *app, spec: {image: {tag: "1.3"}}}
  - expect:
      - {<<: *old, spec: {image: "registry.example:5000/shop:1.3"}}
      - {<<: *deployment, spec: {template: {spec: {containers: [{image: "registry.example:5000/shop:1.3"}]}}}}
