# The key's wait for the cluster after a start is no period.
# Reports: ConfigMap default/a in east: data.seen is "20
clusters: {east: }
settings:
  config:
    namespace: default
    remote: {namespace: default, resources: [configmaps]}
    controllers:
      - keys: [k]
        quiet: true
        remoteWatches: [{kind: ConfigMap}]
        steps:
          - in:
              cluster: east
              steps:
                - read: {metadata: {name: a}}
                - write: {method: apply, object: {metadata: {name: a}, data: {seen: $now}}}
  allow:
    rules: &anything [{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}]
    clusters: [{namespace: default, origins: ["${cluster.east.origin}"], rules: *anything}]
given: {apiVersion: v1, kind: Secret, metadata: {name: east}, stringData: {value: "${cluster.east.kubeconfig}"}}
steps:
  - expect: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}
    cluster: east
