# Deleting a ManagedCluster waits until its namespace has no works, so they must stay deleted. The scenario plays the hub.
given:
  - ../../../demo/crds/manifestworks.yaml
  - ../../../demo/crds/managedclusters.yaml
  - {apiVersion: v1, kind: Namespace, metadata: {name: mgmt-east}}
  - &managed
    apiVersion: cluster.open-cluster-management.io/v1
    kind: ManagedCluster
    metadata: {name: mgmt-east, finalizers: [example.com/clean-up]}
  - &shop
    apiVersion: hcp.bulkhead.dev/v1alpha1
    kind: Cluster
    metadata: {namespace: retail, name: shop}
    spec:
      managementCluster: mgmt-east
      hostedCluster: {namespace: hosted, name: shop}
  - &spot
    apiVersion: hcp.bulkhead.dev/v1alpha1
    kind: NodePool
    metadata: {namespace: retail, name: spot}
    spec: {clusterName: shop}
steps:
  - expect: {<<: *shop, status: &created {conditions: [{reason: Created}]}}
    as: shop
  - expect: {<<: *spot, status: *created}
    as: spot

  - delete: *managed
  - expect:
      - {<<: *shop, status: &detaching {conditions: [{status: "False", reason: ManagementClusterDetaching}]}}
      - {<<: *spot, status: *detaching}
  - delete:
      - &work
        apiVersion: work.open-cluster-management.io/v1
        kind: ManifestWork
        metadata: {namespace: mgmt-east, name: "${shop.status.bundle.name}"}
      - {<<: *work, metadata: {namespace: mgmt-east, name: "${spot.status.bundle.name}"}}
  - expect:
      - {<<: *shop, status: {bundle: {uid: null}}}
      - {<<: *spot, status: {bundle: {uid: null}}}
  - absent: {apiVersion: work.open-cluster-management.io/v1, kind: ManifestWork}

  # The cluster is attached again under its old name.
  - patch: {<<: *managed, metadata: {name: mgmt-east, finalizers: null}}
  - apply: *managed
  - expect:
      - {<<: *shop, status: *created}
      - {<<: *spot, status: *created}
      - *work
