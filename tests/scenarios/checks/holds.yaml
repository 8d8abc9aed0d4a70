# Reports: Puppet a is not as expected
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
        steps: [{status: {seen: $now}}, {requeue: 1000}]
  - expect: {apiVersion: test.bulkhead.dev/v1, kind: Puppet, metadata: {name: a}, status: {}}
    as: first
  - holds: {apiVersion: test.bulkhead.dev/v1, kind: Puppet, metadata: {name: a}, status: "${first.status}"}
    for: 90
