# No workload controller runs, so the steps play that of Jobs.
settings:
  allow:
    rules: [{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}]
    webhooks: [{apiGroups: [""], resources: [pods], operations: [CREATE, UPDATE], mutate: true, failurePolicy: Fail}]
steps:
  - apply:
      apiVersion: jobset.x-k8s.io/v1alpha2
      kind: JobSet
      metadata: &train {namespace: demo, name: train}
      spec:
        replicatedJobs: &jobs
          - name: workers
            replicas: 2
            template:
              spec:
                template:
                  spec: {containers: [{name: main, image: none}]}
  # Its mutator has filled in the policy.
  - expect: {apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, metadata: *train, spec: {successPolicy: {operator: All}}}
  - expect:
      - {apiVersion: v1, kind: Service, metadata: *train, spec: {clusterIP: None}}
      - {apiVersion: batch/v1, kind: Job, metadata: &first {namespace: demo, name: train-workers-0}}
      - {apiVersion: batch/v1, kind: Job, metadata: &second {namespace: demo, name: train-workers-1}}

  - refused:
      apiVersion: jobset.x-k8s.io/v1alpha2
      kind: JobSet
      metadata: {namespace: demo, name: wrong}
      spec: {replicatedJobs: *jobs, successPolicy: {operator: All, targetReplicatedJobs: [absent]}}
    message: does not appear in .spec.ReplicatedJobs

  # The controller finds its Jobs through an index, and counts the outcome in a metric of its own.
  - patch:
      apiVersion: batch/v1
      kind: Job
      metadata: *first
      status: &complete
        startTime: "2026-01-01T00:00:00Z"
        completionTime: "2026-01-01T00:01:00Z"
        succeeded: 1
        conditions: [{type: SuccessCriteriaMet, status: "True"}, {type: Complete, status: "True"}]
  - expect:
      apiVersion: jobset.x-k8s.io/v1alpha2
      kind: JobSet
      metadata: *train
      status: {replicatedJobsStatus: [{name: workers, succeeded: 1}], terminalState: null}
  - patch: {apiVersion: batch/v1, kind: Job, metadata: *second, status: *complete}
  - expect: {apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, metadata: *train, status: {terminalState: Completed}}
  - event: AllJobsCompleted
  - metric: jobset_completed_total
    is: 1
