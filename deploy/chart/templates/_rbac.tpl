{{/* What the host's own account needs, as a JSON list. `bulkhead rbac` works it out in the same way. */}}
{{- define "bulkhead.hostRules" -}}
{{- $leases := dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") }}
{{- $_ := set $leases "verbs" (list "get" "list" "create" "update" "delete") }}
{{- $rules := list (set $leases "namespaces" (list .Release.Namespace)) }}
{{- /* To tell whether a bearer token may read the status. */}}
{{- range $group, $resource := dict "authentication.k8s.io" "tokenreviews" "authorization.k8s.io" "subjectaccessreviews" }}
  {{- $rules = append $rules (dict "apiGroups" (list $group) "resources" (list $resource) "verbs" (list "create")) }}
{{- end }}
{{- /* To check that the API server has authorised a `bulkhead retry`. */}}
{{- $events := dict "apiGroups" (list "") "resources" (list "events") }}
{{- $rules = append $rules (merge (dict "verbs" (list "get") "namespaces" (list .Release.Namespace)) $events) }}
{{- $crds := list }}
{{- with .Values.pluginNamespace }}
  {{- $there := dict "apiGroups" (list "bulkhead.dev") "namespaces" (list .) }}
  {{- $rules = append $rules (merge (dict "resources" (list "plugins") "verbs" (list "list" "watch")) $there) }}
  {{- $rules = append $rules (merge (dict "resources" (list "plugins/status") "verbs" (list "patch")) $there) }}
  {{- $crds = list "*" }}
{{- end }}
{{- range $settings := include "bulkhead.settings" . | fromJson }}
  {{- $rules = append $rules (include "bulkhead.ruleOn" (list "impersonate" "serviceaccounts" .serviceAccount) | fromYaml) }}
  {{- with .pullSecret }}
    {{- $rules = append $rules (include "bulkhead.ruleOn" (list "get" "secrets" .) | fromYaml) }}
  {{- end }}
  {{- /* Credentials are for the host's account alone. */}}
  {{- range .allow.http }}
    {{- range append (.credentials | default list) (.ca | default dict) }}
      {{- with .secret }}
        {{- $rules = append $rules (include "bulkhead.ruleOn" (list "list, watch" "secrets" .) | fromYaml) }}
      {{- end }}
      {{- with .serviceAccount }}
        {{- $rules = append $rules (include "bulkhead.ruleOn" (list "create" "serviceaccounts/token" .) | fromYaml) }}
      {{- end }}
    {{- end }}
  {{- end }}
  {{- /* It follows the kubeconfigs. Not by name, since the plugin may also ask which of them there are. */}}
  {{- range .allow.clusters }}
    {{- $secrets := dict "apiGroups" (list "") "resources" (list "secrets") "verbs" (list "list" "watch") }}
    {{- $rules = append $rules (set $secrets "namespaces" (list .namespace)) }}
    {{- $rules = append $rules (merge (dict "verbs" (list "create") "namespaces" (list .namespace)) $events) }}
  {{- end }}

  {{- /* Watches are the host's own requests. When a watched kind is no longer served, it reads the CRD to see why. */}}
  {{- range $rule := include "bulkhead.rules" . | fromJsonArray }}
    {{- $resources := list }}
    {{- range .resources }}
      {{- if not (contains "/" .) }}{{ $resources = append $resources . }}{{ end }}
    {{- end }}
    {{- if and $resources (or (has "watch" .verbs) (has "*" .verbs)) }}
      {{- $rules = append $rules (merge (dict "resources" $resources "verbs" (list "list" "watch")) $rule) }}
      {{- /* For its Warning events on those objects. */}}
      {{- $rules = append $rules (merge (dict "verbs" (list "create")) $events (pick $rule "namespaces")) }}
      {{- range $group := .apiGroups }}
        {{- if or (contains "." $group) (eq $group "*") }}
          {{- range $resources }}{{ $crds = append $crds (printf "%s.%s" . $group) }}{{ end }}
        {{- end }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if $crds }}
  {{- $read := dict "apiGroups" (list "apiextensions.k8s.io") "resources" (list "customresourcedefinitions") }}
  {{- if not (join "" $crds | contains "*") }}{{ $_ := set $read "resourceNames" (uniq $crds) }}{{ end }}
  {{- $rules = append $rules (set $read "verbs" (list "get")) }}
{{- end }}
{{- concat $rules (include "bulkhead.webhookRules" . | fromJsonArray) | uniq | toJson }}
{{- end }}

{{/* The rules in the `allow` of a plugin's settings, narrowed to its `namespaces`, as a JSON list. */}}
{{- define "bulkhead.rules" -}}
{{- $rules := .allow.rules | default list }}
{{- if .namespaces }}
  {{- $narrowed := list }}
  {{- range $rule := $rules }}
    {{- $kept := list }}
    {{- range $.namespaces }}
      {{- if or (not $rule.namespaces) (has . $rule.namespaces) }}{{ $kept = append $kept . }}{{ end }}
    {{- end }}
    {{- range $group := .apiGroups }}
      {{- range $resource := $rule.resources }}
        {{- $one := merge (dict "apiGroups" (list $group) "resources" (list $resource)) $rule }}
        {{- $name := list (splitList "/" $resource | first) $group | compact | join "." }}
        {{- if and (not $rule.namespaces) (has $name ($.clusterScoped | default list)) }}
          {{- $narrowed = append $narrowed $one }}
        {{- else if $kept }}
          {{- $narrowed = append $narrowed (set $one "namespaces" $kept) }}
        {{- end }}
      {{- end }}
    {{- end }}
  {{- end }}
  {{- $rules = $narrowed }}
{{- end }}
{{- toJson $rules }}
{{- end }}

{{/* The rule for one object of the core group, given its verbs, a resource and namespace/name. */}}
{{- define "bulkhead.ruleOn" -}}
{{- $key := last . | splitList "/" -}}
apiGroups: [""]
verbs: [{{ first . }}]
resources: [{{ index . 1 }}]
namespaces: [{{ first $key | quote }}]
resourceNames: [{{ last $key | quote }}]
{{- end }}

{{/* The roles and bindings that give `.account` the `.rules`: in each namespace that they name, and for the cluster. */}}
{{- define "bulkhead.roles" -}}
{{- $byNamespace := dict }}
{{- range $rule := .rules }}
  {{- range .namespaces | default (list "") }}
    {{- $_ := set $byNamespace . (append (get $byNamespace . | default list) (omit $rule "namespaces")) }}
  {{- end }}
{{- end }}
{{- range $namespace, $rules := $byNamespace }}
{{- $kind := empty $namespace | ternary "ClusterRole" "Role" }}
{{- $metadata := dict "name" (printf "bulkhead:%s:%s" $.root.Release.Namespace $.account) }}
{{- $_ := set $metadata "labels" (include "bulkhead.labels" $.root | fromYaml) }}
{{- with $namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- toYaml $rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $metadata.name }}
subjects:
  - kind: ServiceAccount
    namespace: {{ $.root.Release.Namespace | quote }}
    name: {{ $.account }}
{{- end }}
{{- end }}
