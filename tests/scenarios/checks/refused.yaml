# Reports: step 2: the write of ConfigMap fine was accepted
settings:
  config: {controllers: [{keys: [k]}]}
steps:
  - refused: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {a b: ""}}
    message: a valid config key
  - refused: {apiVersion: v1, kind: ConfigMap, metadata: {name: fine}}
    message: a valid config key
