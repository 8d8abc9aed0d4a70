{{- /* Both outlive the release, since deleting either would delete the Plugin objects. */}}
{{- with .Values.pluginNamespace }}
{{- $keep := dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep")) }}
{{- if $.Values.installCRDs }}
---
{{ $.Files.Get "plugin-resource-crd.yaml" | fromYaml | merge (deepCopy $keep) | toYaml }}
{{- end }}
{{- if not (or (eq . $.Release.Namespace) (lookup "v1" "Namespace" "" .)) }}
---
{{ dict "apiVersion" "v1" "kind" "Namespace" "metadata" (dict "name" .) | merge (deepCopy $keep) | toYaml }}
{{- end }}
{{- end }}
