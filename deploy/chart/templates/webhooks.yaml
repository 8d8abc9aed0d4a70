{{- if include "bulkhead.hasWebhooks" . }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "bulkhead.webhooksName" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "bulkhead.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "bulkhead.selector" . | nindent 4 }}
  ports:
    - {name: webhooks, port: 443, targetPort: webhooks}
{{- range list "Mutating" "Validating" }}
---
# The host fills it in. As a part of the release it goes with that, and no webhook is left that nothing answers.
apiVersion: admissionregistration.k8s.io/v1
kind: {{ . }}WebhookConfiguration
metadata:
  name: {{ include "bulkhead.webhookConfiguration" $ }}
  labels:
    {{- include "bulkhead.labels" $ | nindent 4 }}
{{- end }}
{{- with dig "allowFrom" list (.Values.webhooks | default dict) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "bulkhead.metadata" $ | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "bulkhead.selector" $ | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: http}]
    - ports: [{port: webhooks}]
      from:
        {{- toYaml . | nindent 8 }}
{{- end }}
{{- end }}
