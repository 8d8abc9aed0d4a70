{{/* The name under which the chart may know a plugin: that of its file in the image, or else its own. */}}
{{- define "bulkhead.shippedName" -}}
{{- $source := .plugin.source | default "" }}
{{- hasPrefix "file:///plugins/" $source | ternary (base $source | trimSuffix ".wasm") .name }}
{{- end }}

{{/* The objects that a folder of the chart has for the enabled plugins. Like the plugins' data, they outlive the release. */}}
{{- define "bulkhead.keptObjects" -}}
{{- $shipped := list }}
{{- range $name, $plugin := .root.Values.plugins }}
  {{- if $plugin.enabled }}
    {{- $shipped = append $shipped (include "bulkhead.shippedName" (dict "name" $name "plugin" $plugin)) }}
  {{- end }}
{{- end }}
{{- range uniq $shipped }}
{{- range $.root.Files.Get (printf "%s/%s.yaml" $.folder .) | splitList "---\n" | compact }}
---
{{ fromYaml . | merge (dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep"))) | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{/* The settings of each enabled plugin, by its name, as JSON. */}}
{{- define "bulkhead.settings" -}}
{{- $all := dict }}
{{- range $name, $plugin := .Values.plugins }}
{{- if $plugin.enabled }}
  {{- $shipped := include "bulkhead.shippedName" (dict "name" $name "plugin" $plugin) }}
  {{- $template := $.Files.Get (printf "allow/%s.yaml" $shipped) }}
  {{- if not (or $template (hasKey $plugin "allow")) }}
    {{- fail (printf "plugins.%s needs an `allow`: `bulkhead inspect` prints what the plugin requests" $name) }}
  {{- end }}
  {{- $allow := tpl $template (dict "config" ($plugin.config | default dict) "Template" $.Template) | fromYaml }}
  {{- range $key, $value := $plugin.allow }}
    {{- $_ := set $allow $key $value }}
  {{- end }}

  {{- $settings := dict "source" (printf "file:///plugins/%s.wasm" $name) "required" true "allow" $allow }}
  {{- $_ := set $settings "serviceAccount" (printf "%s/%s-%s" $.Release.Namespace (include "bulkhead.name" $) $name) }}
  {{- range $key, $value := omit $plugin "enabled" "allow" }}
    {{- $_ := set $settings $key $value }}
  {{- end }}
  {{- if and $plugin.pullSecret (not (contains "/" $plugin.pullSecret)) }}
    {{- $_ := set $settings "pullSecret" (printf "%s/%s" $.Release.Namespace $plugin.pullSecret) }}
  {{- end }}
  {{- $_ := set $all $name $settings }}
{{- end }}
{{- end }}
{{- toJson $all }}
{{- end }}
