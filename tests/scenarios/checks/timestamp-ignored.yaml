# Passes.
ignore: Puppet.status.seen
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
