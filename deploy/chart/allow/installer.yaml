oci: ["*"]
rules:
  - {apiGroups: ["*"], resources: ["*"], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [roles, clusterroles], verbs: [bind, escalate]}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [installer-inventory]
    namespaces: [{{ .config.namespace | default "openshift-cluster-api" | quote }}]
    verbs: [update]
