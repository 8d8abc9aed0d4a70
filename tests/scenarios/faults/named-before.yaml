# Passes, since it records the name first.
# Reports: the same end state after each of 4 faults
given: ../manifests
settings:
  config:
    namespace: default
    controllers:
      - keys: [k]
        steps:
          - get: &record {apiVersion: test.bulkhead.dev/v1, kind: Puppet, metadata: {name: record}}
          - ifAbsent: [{write: {method: create, object: {<<: *record, spec: {value: $random}}}}]
      - name: child
        watches: [{apiVersion: test.bulkhead.dev/v1, kind: Puppet, keyBy: object}]
        steps: [{write: {method: apply, object: {kind: Secret, metadata: {name: child-$value}}}}]
steps:
  - expect: {apiVersion: v1, kind: Secret}
