apiVersion: v1
kind: Service
metadata:
  {{- include "bulkhead.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "bulkhead.selector" . | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.listen.port }}, targetPort: http}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "bulkhead.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "bulkhead.labels" . | fromYaml) .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "bulkhead.selector" . | nindent 6 }}
  endpoints:
    - {port: http, path: /metrics, interval: {{ .Values.serviceMonitor.interval | quote }}}
{{- end }}
