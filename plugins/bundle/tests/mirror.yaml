# A Cluster gets a work, the agent's report becomes its content, and both go with it. The scenario plays the agent.
given:
  - ../../../demo/crds/manifestworks.yaml
  - {apiVersion: v1, kind: Namespace, metadata: {name: mgmt-east}}
steps:
  - apply:
      apiVersion: &version hcp.bulkhead.dev/v1alpha1
      kind: Cluster
      metadata: &shop {namespace: retail, name: shop}
      spec:
        managementCluster: mgmt-east
        hostedCluster: {namespace: hosted, name: shop}
  - expect:
      apiVersion: *version
      kind: Cluster
      metadata: *shop
      status:
        conditions: [{type: BundleReady, status: "True"}]
    as: cluster
  - expect:
      apiVersion: work.open-cluster-management.io/v1
      kind: ManifestWork
      metadata: &work {namespace: mgmt-east, name: "${cluster.status.bundle.name}"}
      spec:
        manifestConfigs: [{updateStrategy: {type: ReadOnly}}]

  - patch:
      apiVersion: work.open-cluster-management.io/v1
      kind: ManifestWork
      metadata: *work
      status:
        resourceStatus:
          manifests:
            - resourceMeta: {group: hypershift.openshift.io, kind: HostedCluster, namespace: hosted, name: shop}
              statusFeedback:
                values:
                  - {name: metadata.uid, fieldValue: {type: String, string: made-up}}
                  - {name: status.controlPlaneEndpoint.port, fieldValue: {type: Integer, integer: 443}}
  - expect:
      apiVersion: *version
      kind: ManagementClusterContent
      metadata: {namespace: retail, name: cluster-shop}
      status:
        conditions: [{type: Degraded, status: "False"}]
        content: {kind: HostedCluster, status: {controlPlaneEndpoint: {port: 443}}}

  - restart
  - delete: {apiVersion: *version, kind: Cluster, metadata: *shop}
  - absent:
      - {apiVersion: *version, kind: Cluster}
      - {apiVersion: *version, kind: ManagementClusterContent}
      - {apiVersion: work.open-cluster-management.io/v1, kind: ManifestWork}
