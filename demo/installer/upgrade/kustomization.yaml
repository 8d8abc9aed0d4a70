# The sample provider's next release, which no longer ships its ConfigMap and its webhook.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../../tools/manifests-gen/tests/provider
patches:
  - patch: |
      {$patch: delete, apiVersion: v1, kind: ConfigMap, metadata: {name: sample-settings, namespace: sample-system}}
  - patch: |
      $patch: delete
      apiVersion: admissionregistration.k8s.io/v1
      kind: ValidatingWebhookConfiguration
      metadata: {name: sample-validation}
