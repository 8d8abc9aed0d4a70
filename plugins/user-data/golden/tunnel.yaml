apiVersion: config.openshift.io/v1
kind: ImageDigestMirrorSet
metadata:
  name: mirrors
spec:
  imageDigestMirrors:
  - mirrors:
    - near.example
    - far.example
    source: images.example

---
apiVersion: machineconfiguration.openshift.io/v1
kind: KubeletConfig
metadata:
  name: many-pods
spec:
  kubeletConfig:
    maxPods: 400
  machineConfigPoolSelector:
    matchLabels:
      machineconfiguration.openshift.io/mco-built-in: ""

---
apiVersion: machineconfiguration.openshift.io/v1
kind: KubeletConfig
metadata:
  name: set-karpenter-taint
spec:
  kubeletConfig:
    registerWithTaints:
    - effect: NoExecute
      key: karpenter.sh/unregistered
      value: "true"
  machineConfigPoolSelector:
    matchLabels:
      machineconfiguration.openshift.io/mco-built-in: ""

---
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  labels:
    machineconfiguration.openshift.io/role: worker
    team: "0644"
  name: 50-motd
spec:
  config:
    ignition:
      version: "3.2.0"
    storage:
      files:
      - contents:
          source: data:,Welcome%20to%20a%20node%20whose%20greeting%20is%20longer%20than%20any%20line%20of%20YAML%20should%20be
        mode: 420
        path: /etc/motd
    systemd:
      units:
      - contents: |
          [Service]
          ExecStart=/bin/cat /etc/motd
        name: greet.service
  fips: false
  kernelArguments:
  - nosmt
  - "on"

---
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  labels:
    machineconfiguration.openshift.io/role: worker
  name: 20-apiserver-haproxy
spec:
  config:
    ignition:
      version: "3.2.0"
    storage:
      files:
      - contents:
          source: data:text/plain;charset=utf-8;base64,IyEvdXNyL2Jpbi9lbnYgYmFzaApzZXQgLXgKaXAgYWRkciBhZGQgMTcyLjIwLjAuMS8zMiBicmQgMTcyLjIwLjAuMSBzY29wZSBob3N0IGRldiBsbwppcCByb3V0ZSBhZGQgMTcyLjIwLjAuMS8zMiBkZXYgbG8gc2NvcGUgbGluayBzcmMgMTcyLjIwLjAuMQo=
        mode: 493
        overwrite: true
        path: /usr/local/bin/setup-apiserver-ip.sh
      - contents:
          source: data:text/plain;charset=utf-8;base64,IyEvdXNyL2Jpbi9lbnYgYmFzaApzZXQgLXgKaXAgcm91dGUgZGVsIDE3Mi4yMC4wLjEvMzIgZGV2IGxvIHNjb3BlIGxpbmsgc3JjIDE3Mi4yMC4wLjEKaXAgYWRkciBkZWwgMTcyLjIwLjAuMS8zMiBkZXYgbG8K
        mode: 493
        overwrite: true
        path: /usr/local/bin/teardown-apiserver-ip.sh
      - contents:
          source: data:text/plain;charset=utf-8;base64,YXBpVmVyc2lvbjogdjEKa2luZDogUG9kCm1ldGFkYXRhOgogIGxhYmVsczoKICAgIGs4cy1hcHA6IGt1YmUtYXBpc2VydmVyLXByb3h5CiAgbmFtZToga3ViZS1hcGlzZXJ2ZXItcHJveHkKICBuYW1lc3BhY2U6IGt1YmUtc3lzdGVtCnNwZWM6CiAgY29udGFpbmVyczoKICAtIGNvbW1hbmQ6CiAgICAtIGNvbnRyb2wtcGxhbmUtb3BlcmF0b3IKICAgIC0ga3ViZXJuZXRlcy1kZWZhdWx0LXByb3h5CiAgICAtIC0tbGlzdGVuLWFkZHI9MTcyLjIwLjAuMTo2NDQzCiAgICAtIC0tcHJveHktYWRkcj1nYXRlLmV4YW1wbGU6MzEyOAogICAgLSAtLWFwaXNlcnZlci1hZGRyPWFwaS5zaG9wLmV4YW1wbGU6NzQ0MwogICAgaW1hZ2U6IGltYWdlcy5leGFtcGxlL29wZXJhdG9yOjEKICAgIG5hbWU6IGt1YmVybmV0ZXMtZGVmYXVsdC1wcm94eQogICAgcmVzb3VyY2VzOgogICAgICByZXF1ZXN0czoKICAgICAgICBjcHU6IDEzbQogICAgICAgIG1lbW9yeTogMTZNaQogICAgc2VjdXJpdHlDb250ZXh0OgogICAgICBydW5Bc1VzZXI6IDEwMDEKICBob3N0TmV0d29yazogdHJ1ZQogIHByaW9yaXR5Q2xhc3NOYW1lOiBzeXN0ZW0tbm9kZS1jcml0aWNhbAo=
        mode: 420
        overwrite: true
        path: /etc/kubernetes/manifests/kube-apiserver-proxy.yaml
    systemd:
      units:
      - contents: |
          [Unit]
          Description=Local address of the Kubernetes API server
          Wants=network-online.target
          After=network-online.target

          [Service]
          Type=oneshot
          RemainAfterExit=yes
          ExecStart=/usr/local/bin/setup-apiserver-ip.sh
          ExecStop=/usr/local/bin/teardown-apiserver-ip.sh

          [Install]
          WantedBy=multi-user.target
        enabled: true
        name: apiserver-ip.service
