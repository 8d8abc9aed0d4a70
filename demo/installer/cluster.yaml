# The platform chooses which profiles of an image are installed. `prepare` adds the list of images.
apiVersion: config.openshift.io/v1
kind: Infrastructure
metadata: {name: cluster}
status:
  infrastructureName: demo
  platformStatus: {type: External}
---
apiVersion: v1
kind: Namespace
metadata: {name: openshift-cluster-api}
