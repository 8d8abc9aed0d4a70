# A work agent acts on an edited ManifestWork before the bundle plugin can repair it. Some edits make the agent the
# owner of the mirrored object, which is then deleted with the work. This policy refuses those edits.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: read-only-works.hcp.bulkhead.dev
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [work.open-cluster-management.io]
        apiVersions: [v1]
        resources: [manifestworks]
        operations: [CREATE, UPDATE]
    # An update matches by its old labels too, so dropping the label in the same edit does not get past this.
    objectSelector:
      matchExpressions:
        - {key: hcp.bulkhead.dev/readonly-bundle-managed-by, operator: In, values: [cluster, nodepool]}
  # A work that was edited before this policy existed can still lose its finalizers.
  matchConditions:
    - name: the-spec-changes
      expression: oldObject == null || object.?spec != oldObject.?spec
  variables:
    - name: manifests
      expression: dyn(object).?spec.?workload.?manifests.orValue([])
    - name: configs
      expression: dyn(object).?spec.?manifestConfigs.orValue([])
  validations:
    - expression: object.?spec.?deleteOption.?propagationPolicy.orValue('') == 'Orphan'
      reason: Forbidden
      message: >-
        spec.deleteOption.propagationPolicy must stay Orphan, or deleting this work could delete the object that the
        bundle plugin mirrors
    - expression: >-
        size(variables.configs) == 1 && variables.configs[0].?updateStrategy.?type.orValue('') == 'ReadOnly'
      reason: Forbidden
      message: >-
        spec.manifestConfigs must keep its one item with the updateStrategy ReadOnly, or the work agent would write to
        the object that the bundle plugin mirrors
    # The agent applies any manifest that no item of manifestConfigs names.
    - expression: >-
        size(variables.manifests) == 1 && variables.configs.all(config, variables.manifests.all(manifest,
          manifest.apiVersion.startsWith('hypershift.openshift.io/') &&
          manifest.kind in ['HostedCluster', 'NodePool'] &&
          config.resourceIdentifier.?group.orValue('') == 'hypershift.openshift.io' &&
          config.resourceIdentifier.resource == manifest.kind.lowerAscii() + 's' &&
          config.resourceIdentifier.?namespace.orValue('') == manifest.metadata.?namespace.orValue('') &&
          config.resourceIdentifier.name == manifest.metadata.name))
      reason: Forbidden
      message: >-
        spec.workload must hold only the HostedCluster or NodePool that spec.manifestConfigs names, since the work
        agent would apply any other manifest
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: read-only-works.hcp.bulkhead.dev
spec:
  policyName: read-only-works.hcp.bulkhead.dev
  validationActions: [Deny]
