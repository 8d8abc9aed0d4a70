given:
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: shop}
    spec:
      selector: {matchLabels: {app: shop}}
      template:
        metadata: {labels: {app: shop}}
        spec:
          containers:
            - {name: web, image: "web:1", env: [{name: ROLE, value: web}]}
            - {name: proxy, image: "proxy:1", env: [{name: ROLE, value: proxy}]}
steps:
  # The finalizer, the status and a condition.
  - apply: &new
      <<: &probe {apiVersion: sdks.example.com/v1, kind: Probe, metadata: {name: one}}
      metadata: {name: one, labels: {managed: "true"}}
      spec: {}
  - expect:
      <<: *probe
      metadata: {name: one, finalizers: [sdks.example.com/probe]}
      status: {result: idle, conditions: [{type: Ready, status: "True", reason: Done, observedGeneration: 1}]}

  # What the standard library loads late is there.
  - patch: {<<: *probe, spec: {task: library}}
  - expect: {<<: *probe, status: {result: 2024-02-29 xn--bcher-kva.example 2}}
  - log: task="library"

  # Discovery, and a metric of the plugin's own.
  - patch: {<<: *probe, spec: {task: discover}}
  - expect: {<<: *probe, status: {result: 1 probes true}}
  - metric: probe_tasks_total
    labels: {task: discover}

  # An edit of a list keeps an integer beyond 2^53, and what the watch does not show of the items.
  - patch: {<<: *probe, spec: {task: append, ids: [9007199254740993]}}
  - expect: {<<: *probe, spec: {ids: [9007199254740993, 1]}, status: {result: 9007199254740993 1}}
  - patch: {<<: *probe, spec: {task: reorder}}
  - expect:
      - {<<: *probe, status: {result: proxy web}}
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: shop}
        spec:
          template:
            spec:
              containers:
                - {name: web, image: "web:2", env: [{value: web}]}
                - {name: proxy, image: "proxy:1", env: [{value: proxy}]}

  # Each kind of failure has its own words.
  - patch: {<<: *probe, spec: {task: crash}}
  - log: at crash (app.
  - patch: {<<: *probe, spec: {task: return}}
  - log: returned a value of type
  - patch: {<<: *probe, spec: {task: give-up}}
  - log: it gives up

  # A deletion is cleaned up after.
  - delete: *probe
  - absent: *probe
  - expect: {apiVersion: v1, kind: Event, reason: CleanedUp, involvedObject: {kind: Probe, name: one}}

  # So is an object that leaves the selector, also while the host is down.
  - apply:
      - {<<: *new, metadata: {name: seen, labels: {managed: "true"}}}
      - {<<: *new, metadata: {name: unseen, labels: {managed: "true"}}}
  - expect:
      - {<<: *probe, metadata: {name: seen}, status: {result: idle}}
      - {<<: *probe, metadata: {name: unseen}, status: {result: idle}}
  - patch: {<<: *probe, metadata: {name: seen, labels: null}}
  - expect: {<<: *probe, metadata: {name: seen, finalizers: null}}
  - stop
  - patch: {<<: *probe, metadata: {name: unseen, labels: null}}
  - start
  - expect:
      - {<<: *probe, metadata: {name: unseen, finalizers: null}}
      - {apiVersion: v1, kind: Event, reason: CleanedUp, involvedObject: {name: unseen}}
