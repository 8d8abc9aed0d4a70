# The hub has a namespace for each management cluster.
apiVersion: v1
kind: Namespace
metadata: {name: mgmt-east}
---
apiVersion: v1
kind: Namespace
metadata: {name: mgmt-west}
---
apiVersion: hcp.bulkhead.dev/v1alpha1
kind: Cluster
metadata: {namespace: retail, name: shop}
spec:
  managementCluster: mgmt-east
  hostedCluster: {namespace: hosted, name: shop}
---
apiVersion: hcp.bulkhead.dev/v1alpha1
kind: NodePool
metadata: {namespace: retail, name: spot}
spec: {clusterName: shop}
