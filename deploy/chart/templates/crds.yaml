{{- /* Not in Helm's own crds/ folder, whose content is installed whatever the values say and is never upgraded. */}}
{{- $shipped := list }}
{{- range $name, $plugin := .Values.plugins }}
  {{- if and $.Values.installCRDs $plugin.enabled }}
    {{- $shipped = append $shipped (include "bulkhead.shippedName" (dict "name" $name "plugin" $plugin)) }}
  {{- end }}
{{- end }}
{{- range uniq $shipped }}
{{- range $.Files.Get (printf "plugin-crds/%s.yaml" .) | splitList "---\n" | compact }}
---
{{ fromYaml . | merge (dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep"))) | toYaml }}
{{- end }}
{{- end }}
