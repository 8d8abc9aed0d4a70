rules:
  - {apiGroups: [hcp.bulkhead.dev], resources: [clusters, nodepools], verbs: [get, list, watch, patch]}
  - {apiGroups: [hcp.bulkhead.dev], resources: [clusters/status, nodepools/status], verbs: [patch]}
  - apiGroups: [hcp.bulkhead.dev]
    resources: [managementclustercontents]
    verbs: [get, list, watch, create, patch, delete]
  - {apiGroups: [hcp.bulkhead.dev], resources: [managementclustercontents/status], verbs: [update]}
  - apiGroups: [work.open-cluster-management.io]
    resources: [manifestworks]
    verbs: [get, list, watch, create, patch, delete]
  - {apiGroups: [cluster.open-cluster-management.io], resources: [managedclusters], verbs: [list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
