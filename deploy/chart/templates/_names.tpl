{{- define "bulkhead.name" -}}
{{- contains "bulkhead" .Release.Name | ternary .Release.Name (print .Release.Name "-bulkhead") -}}
{{- end }}

{{- define "bulkhead.selector" -}}
app.kubernetes.io/name: bulkhead
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "bulkhead.labels" -}}
{{ include "bulkhead.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "bulkhead.metadata" -}}
name: {{ include "bulkhead.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "bulkhead.labels" . | nindent 2 }}
{{- end }}
