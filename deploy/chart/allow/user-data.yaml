oci: ["*"]
rules:
  - {apiGroups: [hypershift.openshift.io], resources: [hostedclusters], verbs: [list, watch]}
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
