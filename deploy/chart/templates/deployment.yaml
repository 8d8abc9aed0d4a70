{{- /* A change of these rolls the pods, so that a refused plugin fails the upgrade. The rest takes effect in place. */}}
{{- $rolling := dict }}
{{- range $name, $settings := include "bulkhead.settings" . | fromJson }}
  {{- $_ := set $rolling $name (omit $settings "paused" "logLevel") }}
{{- end }}
{{- $annotations := merge (dict "checksum/plugins" (toJson $rolling | sha256sum)) .Values.podAnnotations }}

{{- /* A new volume is root's. OpenShift assigns the group itself, and refuses any other. */}}
{{- $security := deepCopy (.Values.podSecurityContext | default dict) }}
{{- if and .Values.cache.claimName (not (.Capabilities.APIVersions.Has "security.openshift.io/v1")) }}
  {{- $security = merge $security (dict "fsGroup" 65532 "fsGroupChangePolicy" "OnRootMismatch") }}
{{- end }}

{{- $webhooks := include "bulkhead.hasWebhooks" . }}
{{- $webhookPort := dig "port" 9443 (.Values.webhooks | default dict) }}
{{- $certificate := and $webhooks (dig "certificateSecret" "" (.Values.webhooks | default dict)) }}

{{- $image := printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) }}
{{- with .Values.image.digest }}{{ $image = printf "%s@%s" $.Values.image.repository . }}{{ end -}}

apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "bulkhead.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "bulkhead.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "bulkhead.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- toYaml $annotations | nindent 8 }}
    spec:
      serviceAccountName: {{ include "bulkhead.name" . }}
      securityContext:
        {{- toYaml $security | nindent 8 }}
      # A Service's variables would start with BULKHEAD_, as the host's own do.
      enableServiceLinks: false
      # Reconciles get 20 s to end, and then the Leases are released. Reviews are answered until then, and for at least
      # the 10 s in which the Service stops routing here.
      terminationGracePeriodSeconds: {{ empty $webhooks | ternary 30 40 }}
      containers:
        - name: bulkhead
          image: {{ $image | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            {{- concat (list "run" "--leader-elect" "--require-grants") .Values.args | toYaml | nindent 12 }}
          # As variables, these also serve a command in `kubectl exec`.
          env:
            - {name: BULKHEAD_PLUGINS, value: /etc/bulkhead}
            - {name: BULKHEAD_LISTEN, value: {{ print .Values.listen.address ":" .Values.listen.port | quote }}}
            - {name: BULKHEAD_LEADER_ELECT_NAMESPACE, value: {{ .Release.Namespace | quote }}}
            - {name: BULKHEAD_LOG_LEVEL, value: {{ .Values.logLevel }}}
            - {name: BULKHEAD_LOG_FORMAT, value: {{ .Values.logFormat }}}
            {{- if $webhooks }}
            - {name: BULKHEAD_WEBHOOK_LISTEN, value: {{ print .Values.listen.address ":" $webhookPort | quote }}}
            - {name: BULKHEAD_WEBHOOK_SERVICE, value: {{ printf "%s/%s" .Release.Namespace (include "bulkhead.webhooksName" .) | quote }}}
            {{- end }}
            {{- if $certificate }}
            - {name: BULKHEAD_WEBHOOK_CERT_DIR, value: /etc/bulkhead-certificate}
            {{- end }}
            {{- with .Values.pluginNamespace }}
            - {name: BULKHEAD_PLUGIN_NAMESPACE, value: {{ quote . }}}
            {{- end }}
            {{- if kindIs "string" .Values.trustedKeys }}
            - {name: BULKHEAD_TRUSTED_KEYS, value: /etc/bulkhead-keys}
            {{- end }}
            {{- if dig "limits" "memory" "" (.Values.resources | default dict) }}
            - name: BULKHEAD_MEMORY_BUDGET
              valueFrom: {resourceFieldRef: {resource: limits.memory}}
            {{- end }}
            {{- if .Values.cache.claimName }}
            - {name: TMPDIR, value: /var/cache/private}
            {{- end }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: http, containerPort: {{ .Values.listen.port }}}
            {{- if $webhooks }}
            - {name: webhooks, containerPort: {{ $webhookPort }}}
            {{- end }}
          livenessProbe:
            httpGet: {port: http, path: /healthz}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {port: http, path: /readyz}
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: settings, mountPath: /etc/bulkhead, readOnly: true}
            {{- if kindIs "string" .Values.trustedKeys }}
            - {name: trusted-keys, mountPath: /etc/bulkhead-keys, readOnly: true}
            {{- end }}
            {{- if $certificate }}
            - {name: certificate, mountPath: /etc/bulkhead-certificate, readOnly: true}
            {{- end }}
            - {name: cache, mountPath: /var/cache/bulkhead}
            {{- if .Values.cache.claimName }}
            # For compiled code, if the claim's modes or owners show that others could write there.
            - {name: private-cache, mountPath: /var/cache/private}
            {{- end }}
            {{- with .Values.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: settings
          configMap: {name: {{ include "bulkhead.name" . }}}
        {{- if kindIs "string" .Values.trustedKeys }}
        - name: trusted-keys
          configMap: {name: {{ include "bulkhead.name" . }}-trusted-keys}
        {{- end }}
        {{- with $certificate }}
        - name: certificate
          secret: {secretName: {{ quote . }}}
        {{- end }}
        - name: cache
          {{- with .Values.cache.claimName }}
          persistentVolumeClaim: {claimName: {{ quote . }}}
          {{- else }}
          emptyDir: {}
          {{- end }}
        {{- if .Values.cache.claimName }}
        - {name: private-cache, emptyDir: {}}
        {{- end }}
        {{- with .Values.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "bulkhead.selector" . | nindent 14 }}
      {{- range $key, $value := pick .Values "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- if $value }}
      {{- dict $key $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
