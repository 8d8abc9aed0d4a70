clusters:
  east:
settings:
  config: {remote: true}
  allow:
    rules: [{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}]
    clusters:
      - namespace: fleet
        origins: ["${cluster.east.origin}"]
        rules: [{apiGroups: [""], resources: [configmaps], verbs: [list, watch, create, patch, delete]}]
steps:
  - apply:
      <<: &probe {apiVersion: sdks.example.com/v1, kind: Probe, metadata: {name: one}}
      metadata: {name: one, labels: {managed: "true"}}
      spec: {task: mirror}
  - expect: {<<: *probe, status: {result: no cluster}}

  # The Secret's arrival runs the key, which writes there, reads that back and asks what is served there.
  - apply:
      apiVersion: v1
      kind: Secret
      metadata: {namespace: fleet, name: east}
      stringData: {value: "${cluster.east.kubeconfig}"}
  - expect: {<<: *probe, status: {result: east home false}}
  - expect: &child {apiVersion: v1, kind: ConfigMap, metadata: {name: one, ownerReferences: null}, data: {from: home}}
    cluster: east

  # Drift is repaired, and the finalizer takes the child.
  - patch: {<<: *child, data: {from: elsewhere}}
    cluster: east
  - expect: *child
    cluster: east
  - delete: *probe
  - absent: *probe
  - absent: {apiVersion: v1, kind: ConfigMap, metadata: {name: one}}
    cluster: east
