# No workload controller runs, so the steps play that of StatefulSets.
settings:
  allow:
    rules: [{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}]
    webhooks: [{apiGroups: [""], resources: [pods], operations: [CREATE, UPDATE], mutate: true, failurePolicy: Fail}]
steps:
  - apply:
      apiVersion: leaderworkerset.x-k8s.io/v1
      kind: LeaderWorkerSet
      metadata: &llm {namespace: demo, name: llm}
      spec:
        replicas: 2
        leaderWorkerTemplate:
          size: 3
          workerTemplate:
            spec: &pod {containers: [{name: main, image: none}]}
  # Its mutator has filled in the strategy.
  - expect:
      apiVersion: leaderworkerset.x-k8s.io/v1
      kind: LeaderWorkerSet
      metadata: *llm
      spec: {rolloutStrategy: {rollingUpdateConfiguration: {maxUnavailable: 1}}}
      status: {conditions: [{type: Progressing, status: "True"}]}
  - expect: {apiVersion: v1, kind: Service, metadata: *llm, spec: {clusterIP: None}}
  - expect: {apiVersion: apps/v1, kind: StatefulSet, metadata: *llm, spec: {replicas: 2}}
    as: leaders
  - event: {involvedObject: {kind: LeaderWorkerSet, name: llm}}

  - refused:
      apiVersion: leaderworkerset.x-k8s.io/v1
      kind: LeaderWorkerSet
      metadata: *llm
      spec: {rolloutStrategy: {rollingUpdateConfiguration: {maxUnavailable: 0, maxSurge: 0}}}
    verb: patch
    message: must not be 0 when `maxSurge` is 0

  # A leader gets its place from the mutator of Pods, and its workers from the controller of Pods.
  - apply:
      apiVersion: v1
      kind: Pod
      metadata:
        namespace: demo
        name: llm-0
        labels:
          leaderworkerset.sigs.k8s.io/name: llm
          leaderworkerset.sigs.k8s.io/worker-index: "0"
          leaderworkerset.sigs.k8s.io/template-revision-hash: "${leaders.metadata.labels[leaderworkerset.sigs.k8s.io/template-revision-hash]}"
        annotations: {leaderworkerset.sigs.k8s.io/size: "3"}
      spec: *pod
  - expect:
      - apiVersion: v1
        kind: Pod
        metadata: {namespace: demo, name: llm-0, labels: {leaderworkerset.sigs.k8s.io/group-index: "0"}}
        spec: {containers: [{env: [{name: LWS_GROUP_SIZE, value: "3"}]}]}
      - {apiVersion: apps/v1, kind: StatefulSet, metadata: {namespace: demo, name: llm-0}, spec: {replicas: 2}}

  - patch: {apiVersion: leaderworkerset.x-k8s.io/v1, kind: LeaderWorkerSet, metadata: *llm, spec: {replicas: 4}}
  - expect: {apiVersion: apps/v1, kind: StatefulSet, metadata: *llm, spec: {replicas: 4}}
