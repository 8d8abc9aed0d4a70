# The node configs that the golden payloads are made from.
kind: MachineConfig
apiVersion: machineconfiguration.openshift.io/v1
metadata:
  name: 50-motd
  labels: {machineconfiguration.openshift.io/role: master, team: "0644"}
spec:
  fips: no
  kernelArguments: [nosmt, "on"]
  config:
    ignition: {version: 3.2.0}
    storage:
      files:
        - {path: /etc/motd, mode: 0644, contents: {source: "data:,Welcome%20to%20a%20node%20whose%20greeting%20is%20longer%20than%20any%20line%20of%20YAML%20should%20be"}}
    systemd:
      units:
        - name: greet.service
          contents: |
            [Service]
            ExecStart=/bin/cat /etc/motd
---
apiVersion: machineconfiguration.openshift.io/v1
kind: KubeletConfig
metadata: {name: many-pods}
spec:
  machineConfigPoolSelector: {matchExpressions: [{key: pool, operator: Exists}]}
  kubeletConfig: {maxPods: 400}
---
apiVersion: config.openshift.io/v1
kind: ImageDigestMirrorSet
metadata: {name: mirrors}
spec:
  imageDigestMirrors: [{source: images.example, mirrors: [near.example, far.example]}]
