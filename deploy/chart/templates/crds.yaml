{{- /* Not in Helm's own crds/ folder, whose content is installed whatever the values say and is never upgraded. */}}
{{- if .Values.installCRDs }}
{{- include "bulkhead.keptObjects" (dict "root" . "folder" "plugin-crds") }}
{{- end }}
