image:
  # Where you pushed the result of `make image`.
  repository: bulkhead
  # The chart's appVersion, if empty.
  tag: ""
  # Takes the place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Each enabled plugin gets a settings file, a ServiceAccount of its own, and the rules in its `allow`. Beside `enabled`,
# an entry takes these keys of a settings file:
#
#   source      oci://registry/repository:tag, or file:///path.wasm on one of `volumes`. The default is the image's
#               /plugins/<name>.wasm.
#   pullSecret  The Secret with the registry's login: a name in the release's namespace, or namespace/name.
#   allow       What `bulkhead inspect` prints. The chart knows it for the five below, where a key that you give,
#               such as `oci`, replaces that one key.
#   required    True unless you say otherwise: a new pod does not become ready while the plugin is refused.
#   namespaces  Confines the plugin to these, so that its rules become Roles there. List under `clusterScoped` each
#               resource of its `allow` that has no namespace, such as nodes or clusterissuers.cert-manager.io.
#   config, limits, paused, logLevel
plugins:
  addon-watcher:
    enabled: false
  bundle:
    enabled: false
  cvo-config:
    enabled: false
  # Its account may change anything in the cluster. The namespace in its `config` must exist before the release does.
  installer:
    enabled: false
  user-data:
    enabled: false

# Also runs the Plugin objects of this namespace, which the chart creates if it is missing. Whoever may create one can
# use that namespace's accounts and Secrets, so choose another than the release's. See docs/fleet.md.
pluginNamespace: ""

# Public keys in PEM, as from `--set-file trustedKeys=cosign.pub`. Each plugin from a registry must then be signed by one
# of them. An empty text trusts no key, and only null turns the check off.
trustedKeys: null

# Installs and upgrades the CRDs of the enabled plugins among those five and that of Plugin, and never deletes them. Turn
# it off if they are there already, since Helm does not take over what it has not installed.
installCRDs: true

# Likewise for their admission policies. bundle has one, which keeps an edit of its ManifestWorks from deleting a
# HostedCluster. It needs Kubernetes 1.30 or later.
installPolicies: true

# They share the plugins among themselves, and each keeps the caches of all.
replicas: 2

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# The memory limit is also the host's memory budget. See "Size it" in docs/operating.md.
resources:
  requests:
    cpu: 50m
    memory: 128Mi
  limits:
    memory: 3Gi

cache:
  # A PersistentVolumeClaim for compiled code, pulled plugins and images, in place of an emptyDir. All replicas mount
  # it, so it must be ReadWriteMany unless they share a node.
  claimName: ""

# For probes and metrics, which are open, and the status, for which other pods need a token. On a cluster with only
# IPv6, the address is "[::]".
listen:
  address: 0.0.0.0
  port: 8080

# See docs/webhooks.md.
webhooks:
  # Unless you say, they are on if an enabled plugin has `allow.webhooks`. Set it for plugins from Plugin objects.
  enabled: null
  port: 9443
  # A Secret with ca.crt, tls.crt and tls.key, such as cert-manager's. Without it, the host keeps its own.
  certificateSecret: ""
  # The peers of a NetworkPolicy that keeps all others from the port, such as [{ipBlock: {cidr: 10.0.0.0/28}}].
  allowFrom: []

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

logLevel: info
logFormat: json

# Further flags of `bulkhead run`, and variables such as HTTPS_PROXY or OTEL_EXPORTER_OTLP_ENDPOINT.
args: []
env: []

# For plugins on a volume, or a registry's CA.
volumes: []
volumeMounts: []

# The user is the image's, 65532, or the one that OpenShift assigns.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
