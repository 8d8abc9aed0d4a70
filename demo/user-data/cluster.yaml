# A hosted cluster that uses Karpenter, and what HyperShift would have made for it. `prepare` fills in the registry.
apiVersion: v1
kind: Secret
metadata: {namespace: fleet, name: shop-pull-secret}
type: kubernetes.io/dockerconfigjson
stringData: {.dockerconfigjson: '{"auths": {}}'}
---
apiVersion: v1
kind: Secret
metadata: {namespace: fleet, name: shop-kubeconfig}
stringData:
  kubeconfig: |
    current-context: shop
    contexts: [{name: shop, context: {cluster: shop}}]
    clusters: [{name: shop, cluster: {server: "https://api.shop.example:6443"}}]
---
apiVersion: v1
kind: Secret
metadata: {namespace: fleet-shop, name: ignition-server-ca-cert}
stringData: {tls.crt: stands in for a certificate}
---
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: fleet-shop
  name: kernel
  labels: {hypershift.openshift.io/core-ignition-config: "true"}
data:
  config: |
    apiVersion: machineconfiguration.openshift.io/v1
    kind: MachineConfig
    metadata: {name: 40-kernel}
    spec: {kernelArguments: [nosmt]}
---
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: fleet-shop
  name: kubelet
  labels: {hypershift.openshift.io/core-ignition-config: "true"}
data:
  config: |
    apiVersion: machineconfiguration.openshift.io/v1
    kind: KubeletConfig
    metadata: {name: many-pods}
    spec: {kubeletConfig: {maxPods: 400}}
---
apiVersion: hypershift.openshift.io/v1beta1
kind: HostedCluster
metadata: {namespace: fleet, name: shop}
spec:
  autoNode:
    provisionerConfig: {name: Karpenter, karpenter: {platform: AWS}}
  platform: {type: AWS, aws: {region: eu-north-1}}
  pullSecret: {name: shop-pull-secret}
  release: {image: "REGISTRY/openshift/release:4.20.1"}
  networking:
    clusterNetwork: [{cidr: 10.128.0.0/14}]
    serviceNetwork: [{cidr: 10.96.0.0/16}]
status:
  ignitionEndpoint: ignition.shop.example
  kubeconfig: {name: shop-kubeconfig}
