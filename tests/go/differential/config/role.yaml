apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: differential}
rules:
  - {apiGroups: [differential.bulkhead.dev, absent.bulkhead.dev], resources: ["*"], verbs: ["*"]}
  - {apiGroups: [""], resources: [configmaps, secrets, serviceaccounts, serviceaccounts/token], verbs: ["*"]}
  - {apiGroups: ["", events.k8s.io], resources: [events], verbs: [create, list, patch]}
  - {apiGroups: ["", batch], resources: [services, pods, jobs], verbs: [create, delete, get]}
  - {apiGroups: [""], resources: [limitranges, resourcequotas], verbs: [create, list, watch]}
  - {apiGroups: [""], resources: [podtemplates], verbs: [create, deletecollection, list, watch]}
  - {apiGroups: [apps], resources: [deployments, deployments/scale], verbs: [create, get, update]}
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
