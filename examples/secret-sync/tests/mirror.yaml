servers:
  vault:
    - path: /v1/secret/data/shop
      json: {data: {data: {password: first, port: 5432}}}
settings:
  allow:
    rules:
      - {apiGroups: [""], resources: [secrets], verbs: [list, watch, create, patch]}
      - {apiGroups: [examples.bulkhead.dev], resources: [remotesecrets], verbs: [list, watch]}
      - {apiGroups: [examples.bulkhead.dev], resources: [remotesecrets/status], verbs: [patch]}
    http:
      - origin: ${server.vault}
        credentials:
          - {name: vault-token, secret: ops/vault, key: token, header: X-Vault-Token}
steps:
  # Without its token, no request is sent.
  - apply:
      <<: &remote {apiVersion: examples.bulkhead.dev/v1, kind: RemoteSecret, metadata: {name: shop}}
      spec:
        url: ${server.vault}/v1/secret/data/shop
        refreshSeconds: 3600
  - expect:
      <<: *remote
      status: {conditions: [{type: Ready, status: "False", reason: NoCredential}]}
  - expect-requests: {}
    count: 0

  - apply:
      <<: &token {apiVersion: v1, kind: Secret, metadata: {namespace: ops, name: vault}}
      stringData: {token: one}
  - expect:
      - <<: &mirror {apiVersion: v1, kind: Secret, metadata: {name: shop}}
        stringData: {password: first, port: "5432"}
      - <<: *remote
        status: {conditions: [{type: Ready, status: "True"}]}
  - expect-requests: {method: GET, path: /v1/secret/data/shop, headers: {X-Vault-Token: one}}

  # A new token is used at once, and an outage is sat out. A key that the entry has lost leaves the Secret.
  - respond:
      - {status: 503, times: 2}
      - json: {data: {data: {password: second}}}
  - patch: {<<: *token, stringData: {token: two}}
  - expect: {<<: *mirror, stringData: {password: second, port: null}}
  - expect-requests: {headers: {X-Vault-Token: two}}
    as: refresh

  # Someone else's edit is undone.
  - patch: {<<: *mirror, stringData: {password: "${refresh.path}"}}
  - expect: {<<: *mirror, stringData: {password: second}}

  # The Secret goes with its owner.
  - delete: *remote
  - absent: *mirror
