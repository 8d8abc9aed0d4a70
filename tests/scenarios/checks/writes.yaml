# Reports: step 3: the count of writes is 1, not 0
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
        steps: [{write: {method: apply, object: {metadata: {name: same}}}}]
  - expect: {apiVersion: v1, kind: ConfigMap, metadata: {name: same}}
  - restart:
    writes: 0
