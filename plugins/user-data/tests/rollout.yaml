# A cluster gets its two Secrets, the user-data follows the token, and a new configuration retires the old pair.
images:
  openshift/release:4.20.1:
    files:
      release-manifests/image-references: |
        {"metadata": {"name": "4.20.1"}, "spec": {"tags": [
          {"name": "haproxy-router", "from": {"name": "${registry}/openshift/haproxy-router:4.20.1"}},
          {"name": "hypershift", "from": {"name": "${registry}/openshift/hypershift:4.20.1"}}
        ]}}
      release-manifests/0000_50_installer_coreos-bootimages.yaml: |
        data:
          stream: '{"architectures": {"x86_64": {"images": {"aws": {"regions": {"eu-north-1": {"image": "ami-086"}}}}}}}'
  openshift/hypershift:4.20.1:
    labels: {io.openshift.hypershift.control-plane-operator-skips-haproxy: "true"}
given:
  - ../../../demo/crds/hostedclusters.yaml
  - ../../../demo/user-data/cluster.yaml
  - apiVersion: hypershift.openshift.io/v1beta1
    kind: HostedCluster
    metadata: {namespace: fleet, name: shop}
    spec:
      autoNode:
        provisionerConfig: {name: Karpenter, karpenter: {platform: AWS}}
      platform: {type: AWS, aws: {region: eu-north-1}}
      pullSecret: {name: shop-pull-secret}
      release: {image: "${registry}/openshift/release:4.20.1"}
steps:
  - expect:
      apiVersion: v1
      kind: Secret
      metadata: {namespace: fleet-shop, name: {$contains: token-karpenter-}}
      stringData: {release: "${registry}/openshift/release:4.20.1"}
    as: token
  - expect:
      apiVersion: v1
      kind: Secret
      metadata: {namespace: fleet-shop, labels: &ami {hypershift.openshift.io/ami: ami-086}}
      stringData: {value: {$contains: "Bearer ${token.data.token}"}}
    as: user-data

  # As the ignition server rotates it.
  - patch:
      apiVersion: v1
      kind: Secret
      metadata: {namespace: fleet-shop, name: "${token.metadata.name}"}
      stringData: {token: rotated}
  - expect:
      apiVersion: v1
      kind: Secret
      metadata: &first {namespace: fleet-shop, name: "${user-data.metadata.name}"}
      stringData: {value: {$contains: Bearer cm90YXRlZA==}}

  - restart
  - patch:
      apiVersion: v1
      kind: ConfigMap
      metadata: {namespace: fleet-shop, name: kernel}
      data:
        config: "{apiVersion: machineconfiguration.openshift.io/v1, kind: MachineConfig, metadata: {name: 40-kernel}}"
  - absent: {apiVersion: v1, kind: Secret, metadata: *first}
  - expect:
      - {apiVersion: v1, kind: Secret, metadata: {namespace: fleet-shop, labels: *ami}}
      - apiVersion: v1
        kind: Secret
        metadata:
          namespace: fleet-shop
          name: ${token.metadata.name}
          annotations: {hypershift.openshift.io/ignition-token-expiration-timestamp: {$not: null}}
