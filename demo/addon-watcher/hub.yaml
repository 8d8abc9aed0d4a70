# Two managed clusters have the add-on. Only lisbon's work carries a copy of the Secret.
apiVersion: addon.open-cluster-management.io/v1alpha1
kind: ManagedClusterAddOn
metadata: {namespace: lisbon, name: multicluster-observability-addon}
---
apiVersion: addon.open-cluster-management.io/v1alpha1
kind: ManagedClusterAddOn
metadata: {namespace: oslo, name: multicluster-observability-addon}
---
apiVersion: v1
kind: Secret
metadata: {namespace: telemetry, name: metrics-store}
stringData: {password: first}
---
apiVersion: work.open-cluster-management.io/v1
kind: ManifestWork
metadata:
  namespace: lisbon
  name: collector
  labels: {open-cluster-management.io/addon-name: multicluster-observability-addon}
spec:
  workload:
    manifests:
      - apiVersion: v1
        kind: Secret
        metadata:
          namespace: collector
          name: upstream-login
          annotations: {mcoa.openshift.io/original-resource: telemetry/metrics-store}
        stringData: {password: first}
