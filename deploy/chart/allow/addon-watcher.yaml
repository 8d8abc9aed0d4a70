rules:
  - apiGroups: [addon.open-cluster-management.io]
    resources: [managedclusteraddons]
    resourceNames: [{{ .config.addonName | default "multicluster-observability-addon" | quote }}]
    verbs: [list, watch, patch]
  - {apiGroups: [""], resources: [configmaps, secrets], verbs: [list, watch]}
  - {apiGroups: [work.open-cluster-management.io], resources: [manifestworks], verbs: [list, watch]}
  - {apiGroups: [operator.open-cluster-management.io], resources: [multiclusterhubs], verbs: [list, watch]}
  - {apiGroups: [hypershift.openshift.io], resources: [hostedclusters], verbs: [list, watch]}
  - apiGroups: [monitoring.coreos.com]
    resources: [servicemonitors]
    resourceNames: [etcd, kube-apiserver]
    verbs: [list, watch]
