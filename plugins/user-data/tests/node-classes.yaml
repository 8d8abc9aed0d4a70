# Each node class has its own pair of Secrets, which only that class's configs replace or hold up.
settings:
  config: {nodeClasses: [default, gpu]}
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
      metadata:
        namespace: fleet-shop
        name: {$contains: user-data-default-karpenter-}
        labels: {hypershift.openshift.io/managed-by-karpenter: "true", hypershift.openshift.io/nodePool: null}
        annotations: {hypershift.openshift.io/nodePool: fleet/default-karpenter}
    as: default
  - expect: &gpu
      apiVersion: v1
      kind: Secret
      metadata: {namespace: fleet-shop, name: {$contains: user-data-gpu-karpenter-}}
      stringData: {value: {$contains: fleet/gpu-karpenter}}
    as: gpu

  - apply: &kubelet
      apiVersion: v1
      kind: ConfigMap
      metadata: {namespace: fleet-shop, name: karpenter-kubelet-gpu}
      data:
        config: "{apiVersion: machineconfiguration.openshift.io/v1, kind: KubeletConfig, metadata: {name: gpu}}"
  - absent: {apiVersion: v1, kind: Secret, metadata: {namespace: fleet-shop, name: "${gpu.metadata.name}"}}
  - expect: *gpu
    as: second-gpu
  - expect: &first-default
      apiVersion: v1
      kind: Secret
      metadata: {namespace: fleet-shop, name: "${default.metadata.name}", uid: "${default.metadata.uid}"}

  # The class that comes first is broken. It keeps its Secrets, and the other one moves on.
  - apply: {<<: *kubelet, metadata: {namespace: fleet-shop, name: karpenter-kubelet-default}, data: {config: "["}}
  - expect: {apiVersion: v1, kind: Event, metadata: {namespace: fleet}, reason: InvalidConfig}
  - delete: *kubelet
  - absent: {apiVersion: v1, kind: Secret, metadata: {namespace: fleet-shop, name: "${second-gpu.metadata.name}"}}
  - expect:
      - {apiVersion: v1, kind: Secret, metadata: {namespace: fleet-shop, name: "${gpu.metadata.name}"}}
      - *first-default
