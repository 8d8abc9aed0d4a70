# For the controllers as a plugin. Each has an API group of its own.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: widgets}
rules:
  - {apiGroups: ["*"], resources: [widgets, widgets/status], verbs: [list, watch, patch]}
  - {apiGroups: [""], resources: [configmaps], verbs: [list, watch, create, update]}
  - {apiGroups: [""], resources: [secrets], verbs: [list, watch]}
