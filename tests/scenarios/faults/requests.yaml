# Passes, although each fault has it ask again.
# Reports: the same end state after each of 2 faults
servers:
  api: [{path: /a}]
settings:
  config:
    namespace: default
    http: true
    controllers:
      - keys: [k]
        steps:
          - http: {url: "${server.api}/a"}
          - write: {method: apply, object: {metadata: {name: a}}}
  allow:
    rules: [{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}]
    http: [{origin: "${server.api}"}]
steps:
  - expect: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}
  - expect-requests: {path: /a}
    count: 1
  - expect-requests: {method: POST}
    count: 0
