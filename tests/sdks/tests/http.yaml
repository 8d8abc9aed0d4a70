servers:
  shop:
    - {method: POST, path: /login, json: {token: t0ken}}
    - {method: GET, path: /menu, json: {tea: green}}
    - {method: PUT, path: /order, status: 409, body: schön}
  stranger: []
settings:
  config: {origin: "${server.shop}"}
  allow:
    rules: [{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}]
    http:
      - origin: "${server.shop}"
        credentials: [{name: password, secret: default/login, key: password, jsonField: password, paths: [/login]}]
given:
  - &secret {apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: first}}
steps:
  # Two keys share one login, to which the host adds the password.
  - apply:
      - &one
        apiVersion: sdks.example.com/v1
        kind: Probe
        metadata: {name: one, labels: {managed: "true"}}
        spec: {task: call}
      - &two {<<: *one, metadata: {name: two, labels: {managed: "true"}}}
  - expect:
      - {<<: *one, status: {result: 200 application/json green}}
      - {<<: *two, status: {result: 200 application/json green}}
  - expect-requests: {path: /login, json: {user: probe, password: first}}
    server: shop
    count: 1
  - expect-requests: {path: /menu, query: {for: two, page: null}, headers: {authorization: Bearer t0ken}}
    server: shop

  # A new password drops the token from the store, and runs the keys that had used it.
  - apply: {<<: *secret, stringData: {password: second}}
  - expect-requests: {path: /login, json: {password: second}}
    server: shop

  # Any status is a reply, and an origin outside the grant is an error that the plugin can tell.
  - patch: {<<: *one, spec: {task: send-form, url: "${server.shop}/order"}}
  - expect: {<<: *one, spec: {}, status: {result: 409 schön}}
  - expect-requests: {method: PUT, form: {tea: grün & weiß}}
    server: shop
  - patch: {<<: *one, spec: {task: send-form, url: "${server.stranger}/order"}}
  - expect: {<<: *one, spec: {}, status: {result: not-granted}}
  - expect-requests: {}
    server: stranger
    count: 0
