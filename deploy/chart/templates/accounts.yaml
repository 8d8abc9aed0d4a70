apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "bulkhead.metadata" . | nindent 2 }}
{{- $rules := include "bulkhead.hostRules" . | fromJsonArray }}
{{- include "bulkhead.roles" (dict "root" $ "account" (include "bulkhead.name" .) "rules" $rules) }}

{{- range include "bulkhead.settings" . | fromJson }}
{{- $account := base .serviceAccount }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $account }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "bulkhead.labels" $ | nindent 4 }}
# The host impersonates it, and no pod runs as it.
automountServiceAccountToken: false
{{- include "bulkhead.roles" (dict "root" $ "account" $account "rules" (include "bulkhead.rules" . | fromJsonArray)) }}
{{- end }}
