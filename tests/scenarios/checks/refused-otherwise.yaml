# Reports: was refused, but not with "is in use"
# Reports: not found
settings:
  config: {controllers: [{keys: [k]}]}
steps:
  - refused: {apiVersion: v1, kind: ConfigMap, metadata: {name: mistyped}}
    verb: delete
    message: is in use
