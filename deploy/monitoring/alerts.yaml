# Prometheus rules. For the Prometheus Operator, this is the `spec` of a PrometheusRule.
groups:
  - name: bulkhead
    rules:
      - alert: BulkheadPluginDown
        expr: bulkhead_plugin_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Plugin {{ $labels.plugin }} was refused and does not run. The status page says why.
      - alert: BulkheadPluginUpdateRefused
        expr: bulkhead_plugin_refused == 1 and bulkhead_plugin_up == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: New files of plugin {{ $labels.plugin }} were refused, and its old version runs on.
      - alert: BulkheadPluginHasNoLeader
        expr: max without (instance, pod) (leader_election_master_status{name=~"bulkhead-.+"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica holds the Lease {{ $labels.name }}.
      - alert: BulkheadControllerWaiting
        expr: min without (instance, pod) (bulkhead_controller_ready) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Controller {{ $labels.controller }} waits for a watch. The status page says why.
      - alert: BulkheadReconcilesFailing
        expr: |
          sum without (instance, pod, result) (rate(controller_runtime_reconcile_total{controller=~".+/.+", result="error"}[15m]))
            / sum without (instance, pod, result) (rate(controller_runtime_reconcile_total{controller=~".+/.+"}[15m])) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Most reconciles of {{ $labels.controller }} fail.
      - alert: BulkheadKeysFailing
        expr: sum without (instance, pod) (bulkhead_failing_keys) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Keys of {{ $labels.controller }} keep failing. The status page lists them.
      - alert: BulkheadFight
        expr: sum without (instance, pod) (bulkhead_fights) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Controller {{ $labels.controller }} and another writer keep undoing each other. The status page names both.
      - alert: BulkheadQueueBacklog
        expr: min_over_time(workqueue_depth{controller=~".+/.+"}[15m]) > 100
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The queue of {{ $labels.controller }} does not drain.
      - alert: BulkheadPluginAtItsLimits
        expr: increase(bulkhead_plugin_aborts_total{cause!="cancelled"}[15m]) > 3
        labels: {severity: warning}
        annotations:
          summary: Reconciles of plugin {{ $labels.plugin }} are being ended ({{ $labels.cause }}).
      - alert: BulkheadPluginWaitsForMemory
        expr: avg_over_time((bulkhead_plugin_waiting_for_memory > bool 0)[15m:]) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Plugin {{ $labels.plugin }} is over its share of the memory budget, and mostly waits.
      - alert: BulkheadWebhookFailing
        expr: |
          sum without (instance, pod, code) (rate(controller_runtime_webhook_requests_total{webhook=~"/.+/(validate|mutate|convert)/.+", code="500"}[5m]))
            / sum without (instance, pod, code) (rate(controller_runtime_webhook_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Reviews of {{ $labels.webhook }} fail, so writes are blocked or pass unchecked.
      - alert: BulkheadWebhookUnregistered
        expr: max without (instance, pod) (bulkhead_webhook_registered) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The API server does not call {{ $labels.webhook }}. The status page says why.
      - alert: BulkheadWebhookCertificateExpiring
        expr: bulkhead_webhook_certificate_expiry_timestamp_seconds - time() < 7 * 24 * 3600
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The certificate of the webhooks has not been renewed. The status page says why.
      - alert: BulkheadCacheStale
        expr: bulkhead_caches_stale > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A cache of {{ $labels.resource }} is not being fed, so plugins see old objects.
      - alert: BulkheadClusterDown
        expr: max without (instance, pod) (bulkhead_cluster_up) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Plugin {{ $labels.plugin }} cannot use the cluster {{ $labels.cluster }}. The status page says why.
