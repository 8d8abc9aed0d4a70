# For `promtool test rules`.
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'leader_election_master_status{name="bulkhead-led", pod="a"}', values: 1x40}
      - {series: 'leader_election_master_status{name="bulkhead-led", pod="b"}', values: 0x40}
      - {series: 'leader_election_master_status{name="bulkhead-unled", pod="a"}', values: 0x40}
      - {series: 'controller_runtime_reconcile_total{controller="p/bad", result="error"}', values: 0+9x40}
      - {series: 'controller_runtime_reconcile_total{controller="p/bad", result="success"}', values: 0+1x40}
      - {series: 'controller_runtime_reconcile_total{controller="p/good", result="error"}', values: 0+1x40}
      - {series: 'controller_runtime_reconcile_total{controller="p/good", result="success"}', values: 0+9x40}
      - {series: 'bulkhead_failing_keys{controller="p/stuck", pod="a"}', values: 1x40}
      - {series: 'bulkhead_failing_keys{controller="p/stuck", pod="b"}', values: 0x40}
      - {series: 'bulkhead_failing_keys{controller="p/blip", pod="a"}', values: 0x25 3x14}
      - {series: 'bulkhead_fights{controller="p/stuck", pod="a"}', values: 0x20 1x19}
      - {series: 'bulkhead_fights{controller="p/blip", pod="a"}', values: 0x28 1x1 0x9}
      - {series: 'controller_runtime_webhook_requests_total{webhook="/p/validate/bad", code="200", pod="a"}', values: 0+9x40}
      - {series: 'controller_runtime_webhook_requests_total{webhook="/p/validate/bad", code="500", pod="b"}', values: 0+1x40}
      - {series: 'controller_runtime_webhook_requests_total{webhook="/p/validate/good", code="200"}', values: 0+99x40}
      - {series: 'controller_runtime_webhook_requests_total{webhook="/p/validate/good", code="500"}', values: 0+1x40}
    alert_rule_test:
      - alertname: BulkheadWebhookFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {webhook: /p/validate/bad, severity: critical}
            exp_annotations: {summary: "Reviews of /p/validate/bad fail, so writes are blocked or pass unchecked."}
      - alertname: BulkheadKeysFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {controller: p/stuck, severity: warning}
            exp_annotations: {summary: Keys of p/stuck keep failing. The status page lists them.}
      - alertname: BulkheadFight
        eval_time: 30m
        exp_alerts:
          - exp_labels: {controller: p/stuck, severity: warning}
            exp_annotations:
              summary: Controller p/stuck and another writer keep undoing each other. The status page names both.
      - alertname: BulkheadPluginHasNoLeader
        eval_time: 30m
        exp_alerts:
          - exp_labels: {name: bulkhead-unled, severity: critical}
            exp_annotations: {summary: No replica holds the Lease bulkhead-unled.}
      - alertname: BulkheadReconcilesFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {controller: p/bad, severity: warning}
            exp_annotations: {summary: Most reconciles of p/bad fail.}
