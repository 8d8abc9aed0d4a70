# A restart finishes the job, but it takes an error to mean that nothing is left to do.
# Reports: with the reply to `patch configmaps default/first` lost
# Reports: ConfigMap default/second is missing
given: ../manifests
settings:
  config:
    namespace: default
    controllers:
      - keys: [k]
        steps:
          - try:
              - write: {method: apply, object: {metadata: {name: first}}}
              - write: {method: apply, object: {metadata: {name: second}}}
steps:
  - expect: {apiVersion: v1, kind: ConfigMap, metadata: {name: first}}
