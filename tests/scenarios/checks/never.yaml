# The Secret is there for only a moment.
# Reports: Secret default/brief fits the pattern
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
        steps:
          - write: {method: create, object: &brief {apiVersion: v1, kind: Secret, metadata: {name: brief}}}
          - write: {method: delete, object: *brief}
          - requeue: 1000
  - never: *brief
    for: 90
