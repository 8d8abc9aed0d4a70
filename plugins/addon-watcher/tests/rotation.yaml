# A rotated Secret reaches the cluster that has a copy of it, and no other, even if the host is down at the time.
given: [../../../demo/crds, ../../../demo/addon-watcher]
steps:
  - expect:
      apiVersion: &version addon.open-cluster-management.io/v1alpha1
      kind: ManagedClusterAddOn
      metadata:
        namespace: oslo
        annotations: &digest {addon-watcher.bulkhead.dev/inputs: {$contains: "sha256:"}}
    as: oslo
  - expect: {apiVersion: *version, kind: ManagedClusterAddOn, metadata: {namespace: lisbon, annotations: *digest}}
    as: lisbon

  - patch: &rotate
      apiVersion: v1
      kind: Secret
      metadata: {namespace: telemetry, name: metrics-store}
      stringData: {password: second}
  - expect: &changed
      apiVersion: *version
      kind: ManagedClusterAddOn
      metadata:
        namespace: lisbon
        annotations:
          addon-watcher.bulkhead.dev/inputs:
            $contains: "sha256:"
            $not: ${lisbon.metadata.annotations[addon-watcher.bulkhead.dev/inputs]}
    as: lisbon

  - stop
  - patch: {<<: *rotate, stringData: {password: third}}
  - start
  - expect: *changed
  - expect:
      apiVersion: *version
      kind: ManagedClusterAddOn
      metadata: {namespace: oslo, resourceVersion: "${oslo.metadata.resourceVersion}"}
