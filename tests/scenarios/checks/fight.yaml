# Two plugins undo each other's write. The host slows them down, and that must not look like rest.
# Reports: step 3: the plugin does not come to rest
# Reports: patch configmaps default/disputed
settings:
  config:
    controllers:
      - &fighter
        watches: [{kind: ConfigMap}]
        keys: [k]
        quiet: true
        steps: [{write: {method: apply, object: {metadata: {namespace: default, name: disputed}, data: {side: one}}}}]
steps:
  - install:
    name: rival
    settings:
      config:
        controllers:
          - <<: *fighter
            steps: [{write: {method: apply, object: {metadata: {namespace: default, name: disputed}, data: {side: two}}}}]
  - metric: controller_runtime_reconcile_total
    labels: {controller: rival/main}
    is: {$min: 3}
  - rest:
    within: 3
