{{/* "true" if the host is to serve webhooks: as the values say, or else if an enabled plugin has `allow.webhooks`. */}}
{{- define "bulkhead.hasWebhooks" -}}
{{- $enabled := dig "enabled" nil (.Values.webhooks | default dict) }}
{{- if kindIs "invalid" $enabled }}
  {{- range include "bulkhead.settings" . | fromJson }}
    {{- if .allow.webhooks }}{{ $enabled = true }}{{ end }}
  {{- end }}
{{- end }}
{{- if $enabled }}true{{ end }}
{{- end }}

{{/* The name of the Service, and of the Secret with the host's own certificate. */}}
{{- define "bulkhead.webhooksName" -}}
{{- include "bulkhead.name" . | trunc 54 | trimSuffix "-" }}-webhooks
{{- end }}

{{/* The name that the host gives both of its webhook configurations. */}}
{{- define "bulkhead.webhookConfiguration" -}}
{{- include "bulkhead.webhooksName" . }}.{{ .Release.Namespace }}.bulkhead.dev
{{- end }}

{{/* What the host's own account needs for them, as a JSON list. */}}
{{- define "bulkhead.webhookRules" -}}
{{- $rules := list }}
{{- if include "bulkhead.hasWebhooks" . }}
  {{- $own := dict "apiGroups" (list "admissionregistration.k8s.io") "verbs" (list "create" "delete" "get" "patch" "update") }}
  {{- $_ := set $own "resources" (list "mutatingwebhookconfigurations" "validatingwebhookconfigurations") }}
  {{- $rules = append $rules (set $own "resourceNames" (list (include "bulkhead.webhookConfiguration" .))) }}
  {{- if not (dig "certificateSecret" "" (.Values.webhooks | default dict)) }}
    {{- $secret := printf "%s/%s" .Release.Namespace (include "bulkhead.webhooksName" .) }}
    {{- $rules = append $rules (include "bulkhead.ruleOn" (list "create, get, patch, update" "secrets" $secret) | fromYaml) }}
  {{- end }}
  {{- range include "bulkhead.settings" . | fromJson }}
    {{- range $entry := .allow.webhooks }}
      {{- if .convert }}
        {{- $crd := dict "apiGroups" (list "apiextensions.k8s.io") "resources" (list "customresourcedefinitions") }}
        {{- $_ := set $crd "resourceNames" (list (printf "%s.%s" (first .resources) (first .apiGroups))) }}
        {{- $rules = append $rules (set $crd "verbs" (list "get" "patch")) }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- toJson $rules }}
{{- end }}
