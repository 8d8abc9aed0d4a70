given:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: menu}, data: {tea: green}}
  - &shop
    apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: shop
      annotations: {reloader.examples.bulkhead.dev/enabled: "true"}
    spec:
      selector: {matchLabels: {app: shop}}
      template:
        metadata: {labels: {app: shop}, annotations: {team: checkout}}
        spec:
          containers: [{name: shop, image: shop}]
          volumes:
            - {name: menu, configMap: {name: menu}}
            - {name: extras, projected: {sources: [{configMap: {name: prices, optional: true}}]}}
  - {<<: *shop, metadata: {name: bystander}}
steps:
  # Seeing a Deployment for the first time does not roll it.
  - expect:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: shop, annotations: {reloader.examples.bulkhead.dev/digest: {$not: null}}}
      spec: &unrolled {template: {metadata: {annotations: {reloader.examples.bulkhead.dev/digest: null}}}}

  # A change does, and all else in its template stays.
  - patch: {apiVersion: v1, kind: ConfigMap, metadata: {name: menu}, data: {tea: black}}
  - expect:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: shop}
      spec:
        template:
          metadata:
            labels: {app: shop}
            annotations: {team: checkout, reloader.examples.bulkhead.dev/digest: {$not: null}}
    as: rolled
  - expect: {apiVersion: v1, kind: Event, reason: Reloaded, involvedObject: {name: shop}}

  # So does a projected ConfigMap that appears while the host is down.
  - stop
  - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: prices}, data: {tea: "3"}}
  - start
  - expect:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: shop}
      spec:
        template:
          metadata:
            annotations:
              reloader.examples.bulkhead.dev/digest:
                $not: "${rolled.spec.template.metadata.annotations[reloader.examples.bulkhead.dev/digest]}"

  - expect: {apiVersion: apps/v1, kind: Deployment, metadata: {name: bystander}, spec: *unrolled}
