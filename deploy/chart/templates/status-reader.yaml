# Bind this to whoever is to read the status from another pod. `kubectl exec` and `port-forward` need no role.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: bulkhead:{{ .Release.Namespace }}:{{ include "bulkhead.name" . }}:status-reader
  labels:
    {{- include "bulkhead.labels" . | nindent 4 }}
rules:
  - nonResourceURLs: [/status]
    verbs: [get]
