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
          source: data:text/plain;charset=utf-8;base64,IyEvdXNyL2Jpbi9lbnYgYmFzaApzZXQgLXgKaXAgYWRkciBhZGQgZmQwMDo6MS8xMjggc2NvcGUgaG9zdCBkZXYgbG8KaXAgcm91dGUgYWRkIGZkMDA6OjEvMTI4IGRldiBsbyBzY29wZSBsaW5rIHNyYyBmZDAwOjoxCg==
        mode: 493
        overwrite: true
        path: /usr/local/bin/setup-apiserver-ip.sh
      - contents:
          source: data:text/plain;charset=utf-8;base64,IyEvdXNyL2Jpbi9lbnYgYmFzaApzZXQgLXgKaXAgcm91dGUgZGVsIGZkMDA6OjEvMTI4IGRldiBsbyBzY29wZSBsaW5rIHNyYyBmZDAwOjoxCmlwIGFkZHIgZGVsIGZkMDA6OjEvMTI4IGRldiBsbwo=
        mode: 493
        overwrite: true
        path: /usr/local/bin/teardown-apiserver-ip.sh
      - contents:
          source: data:text/plain;charset=utf-8;base64,YXBpVmVyc2lvbjogdjEKa2luZDogUG9kCm1ldGFkYXRhOgogIGxhYmVsczoKICAgIGs4cy1hcHA6IGt1YmUtYXBpc2VydmVyLXByb3h5CiAgbmFtZToga3ViZS1hcGlzZXJ2ZXItcHJveHkKICBuYW1lc3BhY2U6IGt1YmUtc3lzdGVtCnNwZWM6CiAgY29udGFpbmVyczoKICAtIGNvbW1hbmQ6CiAgICAtIGhhcHJveHkKICAgIC0gLWYKICAgIC0gL3Vzci9sb2NhbC9ldGMvaGFwcm94eQogICAgaW1hZ2U6IGltYWdlcy5leGFtcGxlL3JvdXRlcjoxCiAgICBsaXZlbmVzc1Byb2JlOgogICAgICBmYWlsdXJlVGhyZXNob2xkOiAzCiAgICAgIGh0dHBHZXQ6CiAgICAgICAgaG9zdDogZmQwMDo6MQogICAgICAgIHBhdGg6IC92ZXJzaW9uCiAgICAgICAgcG9ydDogNjQ0MwogICAgICAgIHNjaGVtZTogSFRUUFMKICAgICAgaW5pdGlhbERlbGF5U2Vjb25kczogMTIwCiAgICAgIHBlcmlvZFNlY29uZHM6IDEyMAogICAgICBzdWNjZXNzVGhyZXNob2xkOiAxCiAgICBuYW1lOiBoYXByb3h5CiAgICBwb3J0czoKICAgIC0gY29udGFpbmVyUG9ydDogNjQ0MwogICAgICBob3N0UG9ydDogNjQ0MwogICAgICBuYW1lOiBhcGlzZXJ2ZXIKICAgICAgcHJvdG9jb2w6IFRDUAogICAgcmVzb3VyY2VzOgogICAgICByZXF1ZXN0czoKICAgICAgICBjcHU6IDEzbQogICAgICAgIG1lbW9yeTogMTZNaQogICAgc2VjdXJpdHlDb250ZXh0OgogICAgICBydW5Bc1VzZXI6IDEwMDEKICAgIHZvbHVtZU1vdW50czoKICAgIC0gbW91bnRQYXRoOiAvdXNyL2xvY2FsL2V0Yy9oYXByb3h5CiAgICAgIG5hbWU6IGNvbmZpZwogIGhvc3ROZXR3b3JrOiB0cnVlCiAgcHJpb3JpdHlDbGFzc05hbWU6IHN5c3RlbS1ub2RlLWNyaXRpY2FsCiAgdm9sdW1lczoKICAtIGhvc3RQYXRoOgogICAgICBwYXRoOiAvZXRjL2t1YmVybmV0ZXMvYXBpc2VydmVyLXByb3h5LWNvbmZpZwogICAgbmFtZTogY29uZmlnCg==
        mode: 420
        overwrite: true
        path: /etc/kubernetes/manifests/kube-apiserver-proxy.yaml
      - contents:
          source: data:text/plain;charset=utf-8;base64,Z2xvYmFsCiAgbWF4Y29ubiA3MDAwCiAgbG9nIHN0ZG91dCBsb2NhbDAKICBsb2cgc3Rkb3V0IGxvY2FsMSBub3RpY2UKCmRlZmF1bHRzCiAgbW9kZSB0Y3AKICBsb2cgZ2xvYmFsCiAgcmV0cmllcyAzCiAgdGltZW91dCBjb25uZWN0IDEwcwogIHRpbWVvdXQgY2xpZW50IDEwbQogIHRpbWVvdXQgc2VydmVyIDEwbQogIHRpbWVvdXQgY2xpZW50LWZpbiA1cwogIHRpbWVvdXQgc2VydmVyLWZpbiA1cwogIHRpbWVvdXQgcXVldWUgNXMKCmZyb250ZW5kIGxvY2FsX2FwaXNlcnZlcgogIGJpbmQgW2ZkMDA6OjFdOjY0NDMKICBvcHRpb24gdGNwbG9nCiAgZGVmYXVsdF9iYWNrZW5kIHJlbW90ZV9hcGlzZXJ2ZXIKCmJhY2tlbmQgcmVtb3RlX2FwaXNlcnZlcgogIG9wdGlvbiBodHRwY2hrIEdFVCAvdmVyc2lvbgogIG9wdGlvbiBsb2ctaGVhbHRoLWNoZWNrcwogIGRlZmF1bHQtc2VydmVyIGludGVyIDEwcyBmYWxsIDMgcmlzZSAzCiAgc2VydmVyIGNvbnRyb2xwbGFuZSBhcGkuc2hvcC5oeXBlcnNoaWZ0LmxvY2FsOjY0NDMK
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
