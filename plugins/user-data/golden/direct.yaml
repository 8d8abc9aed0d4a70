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
          source: data:text/plain;charset=utf-8;base64,YXBpVmVyc2lvbjogdjEKa2luZDogUG9kCm1ldGFkYXRhOgogIGxhYmVsczoKICAgIGs4cy1hcHA6IGt1YmUtYXBpc2VydmVyLXByb3h5CiAgbmFtZToga3ViZS1hcGlzZXJ2ZXItcHJveHkKICBuYW1lc3BhY2U6IGt1YmUtc3lzdGVtCnNwZWM6CiAgY29udGFpbmVyczoKICAtIGNvbW1hbmQ6CiAgICAtIGhhcHJveHkKICAgIC0gLWYKICAgIC0gL3Vzci9sb2NhbC9ldGMvaGFwcm94eQogICAgaW1hZ2U6IGltYWdlcy5leGFtcGxlL3JvdXRlcjoxCiAgICBsaXZlbmVzc1Byb2JlOgogICAgICBmYWlsdXJlVGhyZXNob2xkOiAzCiAgICAgIGh0dHBHZXQ6CiAgICAgICAgaG9zdDogIjE3Mi4yMC4wLjEiCiAgICAgICAgcGF0aDogL3ZlcnNpb24KICAgICAgICBwb3J0OiA2NDQzCiAgICAgICAgc2NoZW1lOiBIVFRQUwogICAgICBpbml0aWFsRGVsYXlTZWNvbmRzOiAxMjAKICAgICAgcGVyaW9kU2Vjb25kczogMTIwCiAgICAgIHN1Y2Nlc3NUaHJlc2hvbGQ6IDEKICAgIG5hbWU6IGhhcHJveHkKICAgIHBvcnRzOgogICAgLSBjb250YWluZXJQb3J0OiA2NDQzCiAgICAgIGhvc3RQb3J0OiA2NDQzCiAgICAgIG5hbWU6IGFwaXNlcnZlcgogICAgICBwcm90b2NvbDogVENQCiAgICByZXNvdXJjZXM6CiAgICAgIHJlcXVlc3RzOgogICAgICAgIGNwdTogMTNtCiAgICAgICAgbWVtb3J5OiAxNk1pCiAgICBzZWN1cml0eUNvbnRleHQ6CiAgICAgIHJ1bkFzVXNlcjogMTAwMQogICAgdm9sdW1lTW91bnRzOgogICAgLSBtb3VudFBhdGg6IC91c3IvbG9jYWwvZXRjL2hhcHJveHkKICAgICAgbmFtZTogY29uZmlnCiAgaG9zdE5ldHdvcms6IHRydWUKICBwcmlvcml0eUNsYXNzTmFtZTogc3lzdGVtLW5vZGUtY3JpdGljYWwKICB2b2x1bWVzOgogIC0gaG9zdFBhdGg6CiAgICAgIHBhdGg6IC9ldGMva3ViZXJuZXRlcy9hcGlzZXJ2ZXItcHJveHktY29uZmlnCiAgICBuYW1lOiBjb25maWcK
        mode: 420
        overwrite: true
        path: /etc/kubernetes/manifests/kube-apiserver-proxy.yaml
      - contents:
          source: data:text/plain;charset=utf-8;base64,Z2xvYmFsCiAgbWF4Y29ubiA3MDAwCiAgbG9nIHN0ZG91dCBsb2NhbDAKICBsb2cgc3Rkb3V0IGxvY2FsMSBub3RpY2UKCmRlZmF1bHRzCiAgbW9kZSB0Y3AKICBsb2cgZ2xvYmFsCiAgcmV0cmllcyAzCiAgdGltZW91dCBjb25uZWN0IDEwcwogIHRpbWVvdXQgY2xpZW50IDEwbQogIHRpbWVvdXQgc2VydmVyIDEwbQogIHRpbWVvdXQgY2xpZW50LWZpbiA1cwogIHRpbWVvdXQgc2VydmVyLWZpbiA1cwogIHRpbWVvdXQgcXVldWUgNXMKCmZyb250ZW5kIGxvY2FsX2FwaXNlcnZlcgogIGJpbmQgMTcyLjIwLjAuMTo2NDQzCiAgb3B0aW9uIHRjcGxvZwogIGRlZmF1bHRfYmFja2VuZCByZW1vdGVfYXBpc2VydmVyCgpiYWNrZW5kIHJlbW90ZV9hcGlzZXJ2ZXIKICBvcHRpb24gaHR0cGNoayBHRVQgL3ZlcnNpb24KICBvcHRpb24gbG9nLWhlYWx0aC1jaGVja3MKICBkZWZhdWx0LXNlcnZlciBpbnRlciAxMHMgZmFsbCAzIHJpc2UgMwogIHNlcnZlciBjb250cm9scGxhbmUgYXBpLnNob3AuZXhhbXBsZTo3NDQzCg==
        mode: 420
        overwrite: true
        path: /etc/kubernetes/apiserver-proxy-config/haproxy.cfg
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
