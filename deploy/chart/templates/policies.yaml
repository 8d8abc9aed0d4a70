{{- /* Unset means on: `helm upgrade --reuse-values` from a chart without this value leaves it unset. */}}
{{- if ne (toString .Values.installPolicies) "false" }}
{{- include "bulkhead.keptObjects" (dict "root" . "folder" "plugin-policies") }}
{{- end }}
