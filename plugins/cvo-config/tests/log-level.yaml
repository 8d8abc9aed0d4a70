# The host's log level follows the object, and falls back when it goes.
settings:
  config: {operatorLogLevel: Debug}
given: [../../../demo/crds, ../../../demo/cvo-config]
steps:
  - expect:
      apiVersion: operator.openshift.io/v1alpha1
      kind: ClusterVersionOperator
      metadata: &cluster {name: cluster}
      status: {observedGeneration: 1}

  - patch:
      apiVersion: operator.openshift.io/v1alpha1
      kind: ClusterVersionOperator
      metadata: *cluster
      spec: {operatorLogLevel: Trace}
  - log: log level changed from info to trace
  - expect:
      apiVersion: operator.openshift.io/v1alpha1
      kind: ClusterVersionOperator
      metadata: *cluster
      status: {observedGeneration: 2}

  - delete: {apiVersion: operator.openshift.io/v1alpha1, kind: ClusterVersionOperator, metadata: *cluster}
  - log: log level changed from trace to debug
