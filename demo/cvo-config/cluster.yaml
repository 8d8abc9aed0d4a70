# A cluster whose release has the feature turned on.
apiVersion: config.openshift.io/v1
kind: ClusterVersion
metadata: {name: version}
status:
  desired: {version: 4.21.3}
---
apiVersion: config.openshift.io/v1
kind: FeatureGate
metadata: {name: cluster}
status:
  featureGates:
    - version: 4.21.3
      enabled:
        - name: ClusterVersionOperatorConfiguration
---
apiVersion: operator.openshift.io/v1alpha1
kind: ClusterVersionOperator
metadata: {name: cluster}
spec:
  operatorLogLevel: Normal
