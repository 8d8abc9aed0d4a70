# Neither the repair nor a restart hides the failure.
# Reports: step 6: reconciles have failed (1 in all)
given: ../manifests
settings:
  config:
    controllers:
      - watches: [{apiVersion: test.bulkhead.dev/v1, kind: Puppet, keyBy: object}]
        quiet: true
steps:
  - apply:
      apiVersion: test.bulkhead.dev/v1
      kind: Puppet
      metadata: {name: a}
      spec:
        steps: [{giveUp: broken}]
  - metric: controller_runtime_reconcile_errors_total
    is: 1
  - patch: {apiVersion: test.bulkhead.dev/v1, kind: Puppet, metadata: {name: a}, spec: null}
  - restart
  - no-errors:
    for: 0
  - no-errors
