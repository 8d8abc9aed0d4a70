verbosity: true
{{- if not .config.hypershift }}
rules:
  - apiGroups: [operator.openshift.io]
    resources: [clusterversionoperators]
    resourceNames: [cluster]
    verbs: [list, watch]
  - apiGroups: [operator.openshift.io]
    resources: [clusterversionoperators/status]
    resourceNames: [cluster]
    verbs: [patch]
  - {apiGroups: [config.openshift.io], resources: [featuregates], resourceNames: [cluster], verbs: [list, watch]}
  {{- if not .config.releaseVersion }}
  - {apiGroups: [config.openshift.io], resources: [clusterversions], resourceNames: [version], verbs: [list, watch]}
  {{- end }}
{{- end }}
