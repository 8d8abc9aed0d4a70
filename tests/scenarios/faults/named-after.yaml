# It records a child's random name only after it has created the child.
# Reports: with the host killed after `create secrets default/child-
# Reports: is one too many
given: ../manifests
settings:
  config:
    namespace: default
    controllers:
      - keys: [k]
        steps:
          - get: {metadata: {name: record}}
          - ifAbsent:
              - write: {method: create, object: {kind: Secret, metadata: {name: child-$random}}}
              - write: {method: create, object: {metadata: {name: record}, data: {child: child-$random}}}
steps:
  - expect: {apiVersion: v1, kind: ConfigMap, metadata: {name: record}}
