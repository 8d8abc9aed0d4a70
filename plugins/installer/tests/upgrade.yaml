# A provider is installed from its image, repaired, and pruned of what its next version drops.
images:
  capi/lagoon:v1:
    files:
      capi-operator-manifests/default/metadata.yaml: "name: lagoon"
      capi-operator-manifests/default/manifests.yaml: |
        {apiVersion: v1, kind: ConfigMap, metadata: {namespace: capi, name: kept}, data: {region: "${REGION}"}}
        ---
        {apiVersion: v1, kind: ServiceAccount, metadata: {namespace: capi, name: dropped}}
  capi/lagoon:v2:
    files:
      capi-operator-manifests/default/metadata.yaml: "name: lagoon"
      capi-operator-manifests/default/manifests.yaml: |
        {apiVersion: v1, kind: ConfigMap, metadata: {namespace: capi, name: kept}, data: {zone: "${REGION}-a"}}
settings:
  config:
    namespace: capi
    imagesConfigMap: &images {namespace: capi, name: images}
    variables: {REGION: north}
given:
  - ../../../demo/crds/clusteroperators.yaml
  - ../../../demo/crds/infrastructures.yaml
  - apiVersion: config.openshift.io/v1
    kind: Infrastructure
    metadata: {name: cluster}
    status: {platformStatus: {type: AWS}}
steps:
  - apply: {apiVersion: v1, kind: ConfigMap, metadata: *images, data: {lagoon: "${registry}/capi/lagoon:v1"}}
  - expect:
      - &installed {apiVersion: v1, kind: ConfigMap, metadata: {namespace: capi, name: kept}, data: {region: north}}
      - &dropped {apiVersion: v1, kind: ServiceAccount, metadata: {namespace: capi, name: dropped}}
      - apiVersion: config.openshift.io/v1
        kind: ClusterOperator
        metadata: {name: cluster-api}
        status:
          conditions: [{type: InstallerControllerAvailable, status: "True"}]

  - patch: {<<: *installed, data: {region: south}}
  - expect: *installed

  - restart
  - patch: {apiVersion: v1, kind: ConfigMap, metadata: *images, data: {lagoon: "${registry}/capi/lagoon:v2"}}
  - expect: {<<: *installed, data: {zone: north-a, region: null}}
  - absent: *dropped
