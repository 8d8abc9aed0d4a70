# Passes.
given: ../manifests
settings:
  config:
    controllers:
      - &parent
        watches: [{apiVersion: test.bulkhead.dev/v1, kind: Puppet, keyBy: object}, {kind: ConfigMap, keyBy: owner}]
        steps: [{ensure: {metadata: {name: $name}, data: {version: one}}}]
steps:
  # Nothing is left of the scenarios before this one.
  - count: [{apiVersion: test.bulkhead.dev/v1, kind: Puppet}, {apiVersion: v1, kind: ConfigMap, metadata: {namespace: default}}]
    is: 0
  - apply:
      - &a {apiVersion: test.bulkhead.dev/v1, kind: Puppet, metadata: {name: a}}
      - &b {<<: *a, metadata: {name: b}}
    writes: 2
  - count: {apiVersion: v1, kind: ConfigMap, data: {version: one}}
    is: 2

  - apply: &map {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {theirs: kept}}
    manager: helm
  - patch: {<<: *map, data: {version: none}}
    manager: kubectl-edit
  - expect: {<<: *map, metadata: {name: a, managedFields: [{manager: helm}]}, data: {version: one, theirs: kept}}

  - kill
  - upgrade:
    settings:
      config:
        controllers: [{<<: *parent, steps: [{ensure: {metadata: {name: $name}, data: {version: two}}}]}]
  - start
  - expect: {<<: *map, data: {version: two}}
  - quiet:
    for: 1
  - no-errors

  - delete: *a
    cascade: orphan
  - delete: *b
    cascade: foreground
  - absent: [*a, *b, {apiVersion: v1, kind: ConfigMap, metadata: {name: b}}]
  - holds: {<<: *map, metadata: {name: a, ownerReferences: null}}
    for: 1
