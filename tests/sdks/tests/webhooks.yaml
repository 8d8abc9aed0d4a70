settings:
  config: {webhooks: true}
given:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: limits}, data: {size: "5"}}
steps:
  # The mutator sets a default, and keeps an integer beyond 2^53 in a list that it changes.
  - apply: {<<: &probe {apiVersion: sdks.example.com/v1, kind: Probe, metadata: {name: one}}, spec: {ids: [9007199254740993]}}
  - expect: {<<: *probe, spec: {size: 1, ids: [9007199254740993, 2]}}

  # The validator reads the cache and the old object, and a bug in it lets nothing pass.
  - refused: {<<: *probe, spec: {size: 6}}
    message: "spec.size: is too large to update"
  - refused: {<<: *probe, spec: {size: 0}}
    message: one cannot shrink
  - refused: {<<: *probe, spec: {task: crash}}
    message: failed calling webhook
  - log: at validate (app.

  # The converter works both ways, also for the validator.
  - apply: &old {apiVersion: sdks.example.com/v1alpha1, kind: Probe, metadata: {name: two}, spec: {count: 3}}
  - expect:
      - {<<: *probe, metadata: {name: two}, spec: {size: 3}}
      - {<<: *old, metadata: {name: one}, spec: {count: 1, ids: [9007199254740993, 2]}}
  - refused: {<<: *old, metadata: {name: three}, spec: {count: 6}}
    message: is too large to create
