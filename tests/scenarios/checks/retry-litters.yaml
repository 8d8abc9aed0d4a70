# It loops ever more slowly, as its backoff grows.
# Reports: was created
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
        steps: [{write: {method: create, object: {metadata: {generateName: litter-}}}}, {fail: again}]
