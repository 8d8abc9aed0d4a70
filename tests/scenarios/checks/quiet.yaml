# A write that changes nothing is a write.
# Reports: puppet: patch configmaps default/same
given: ../manifests
settings:
  config:
    controllers:
      - watches: [{apiVersion: test.bulkhead.dev/v1, kind: Puppet, keyBy: object}]
        quiet: true
steps:
  - apply:
      apiVersion: test.bulkhead.dev/v1
      kind: Puppet
      metadata: {name: a}
      spec:
        steps: [{write: {method: apply, object: {metadata: {name: same}}}}, {requeue: 500}]
  - quiet: {apiVersion: v1, kind: Secret}
    for: 1
  - quiet: {apiVersion: v1, kind: ConfigMap, metadata: {name: same}}
