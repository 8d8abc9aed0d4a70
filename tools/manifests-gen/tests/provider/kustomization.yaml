# A small Cluster API infrastructure provider, laid out as such projects publish theirs: its own namespace,
# cert-manager for the webhook's certificate, and ${...} variables. No program stands behind its image.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sample-system
namePrefix: sample-
resources:
- crd.yaml
- rbac.yaml
- manager.yaml
- webhook.yaml
images:
- name: controller
  newName: registry.ci.openshift.org/openshift
  newTag: sample-cluster-api-controllers
