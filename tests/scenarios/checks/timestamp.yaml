# Its own write does not wake it, so it looks calm.
# Reports: at the end: the plugin does not come to rest
# Reports: Puppet default/a: status.seen is "20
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
        steps: [{status: {seen: $now}}]
