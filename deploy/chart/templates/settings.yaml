{{- $files := dict }}
{{- range $name, $settings := include "bulkhead.settings" . | fromJson }}
  {{- $_ := set $files (print $name ".yaml") (toYaml $settings) }}
{{- end -}}
# The plugin folder.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "bulkhead.metadata" . | nindent 2 }}
data:
  {{- toYaml $files | nindent 2 }}
