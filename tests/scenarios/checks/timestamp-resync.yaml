# A long timer is no excuse.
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
        steps: [{status: {seen: $now}}, {requeue: 600000}]
