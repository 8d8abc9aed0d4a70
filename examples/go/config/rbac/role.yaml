# The plugin requests these permissions, and gets no others.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: greeter
rules:
  - apiGroups: [example.bulkhead.dev]
    resources: [greetings]
    verbs: [list, watch]
  - apiGroups: [example.bulkhead.dev]
    resources: [greetings/status, greetings/finalizers]
    verbs: [update]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create, list, update, watch]
