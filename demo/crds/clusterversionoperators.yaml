# A schemaless stand-in for OpenShift's ClusterVersionOperator, for the demo and the tests.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterversionoperators.operator.openshift.io
spec:
  group: operator.openshift.io
  names: {kind: ClusterVersionOperator, plural: clusterversionoperators}
  scope: Cluster
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
