# A labelled ConfigMap is copied to a second cluster, repaired there, and deleted with its original.
clusters:
  east:
    given:
      - &theirs {apiVersion: v1, kind: ConfigMap, metadata: {name: theirs}, data: {by: east}}
settings:
  allow:
    rules: [{apiGroups: [""], resources: [configmaps], verbs: [list, watch]}]
    clusters:
      - namespace: fleet
        origins: ["${cluster.east.origin}"]
        rules: [{apiGroups: [""], resources: [configmaps], verbs: [list, watch, create, patch, delete]}]
given:
  - apiVersion: v1
    kind: Secret
    metadata: {namespace: fleet, name: east, labels: {examples.bulkhead.dev/cluster: "true"}}
    stringData: {value: "${cluster.east.kubeconfig}"}
steps:
  - apply: &original
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: colours, labels: {examples.bulkhead.dev/replicate: "true"}}
      data: {sky: blue}
    writes: 1
  - expect: &copy {apiVersion: v1, kind: ConfigMap, metadata: {name: colours}, data: {sky: blue, sea: null}}
    cluster: east

  - patch: {<<: *copy, data: {sky: red, sea: black}}
    cluster: east
  - expect: *copy
    cluster: east

  # A deletion is caught up on, and takes only the copy.
  - stop
  - delete: *original
  - start
  - absent: {apiVersion: v1, kind: ConfigMap, metadata: {name: colours}}
    cluster: east
  - expect: *theirs
    cluster: east
