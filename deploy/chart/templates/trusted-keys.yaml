{{- if kindIs "string" .Values.trustedKeys }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "bulkhead.name" . }}-trusted-keys
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "bulkhead.labels" . | nindent 4 }}
data:
  keys.pub: {{ .Values.trustedKeys | toJson }}
{{- end }}
