---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusters.hcp.bulkhead.dev
spec:
  group: hcp.bulkhead.dev
  names:
    categories:
    - bulkhead
    kind: Cluster
    plural: clusters
    shortNames:
    - hcpcluster
    singular: cluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.managementCluster
      name: Management
      type: string
    - jsonPath: .spec.hostedCluster.name
      name: HostedCluster
      type: string
    - jsonPath: .status.conditions[?(@.type=="BundleReady")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="BundleReady")].reason
      name: Reason
      type: string
    - jsonPath: .status.bundle.name
      name: Bundle
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Asks for a copy, on the hub, of one HyperShift HostedCluster.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            properties:
              name:
                maxLength: 63
                type: string
            type: object
          spec:
            properties:
              hostedCluster:
                description: The HostedCluster to mirror. It cannot be changed.
                properties:
                  name:
                    description: Its name.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  namespace:
                    description: Its namespace on the management cluster, which its NodePools share.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - namespace
                - name
                type: object
                x-kubernetes-validations:
                - message: hostedCluster is immutable
                  rule: self == oldSelf
              managementCluster:
                description: The ManagedCluster that hosts the control plane; the hub has a namespace of that name. Nothing is mirrored while it is unset.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
            required:
            - hostedCluster
            type: object
          status:
            properties:
              bundle:
                description: Names this object's ManifestWork, from before that is created.
                properties:
                  name:
                    description: The ManifestWork's name.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  namespace:
                    description: The ManifestWork's namespace, which is named after the management cluster.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  staleDeletes:
                    description: How many times it has been replaced for want of an answer from the work agent. A good report resets it.
                    format: int32
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                  uid:
                    description: The ManifestWork's UID, absent until it exists.
                    type: string
                required:
                - namespace
                - name
                type: object
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      maxLength: 1024
                      minLength: 1
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      maxLength: 316
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: managementclustercontents.hcp.bulkhead.dev
spec:
  group: hcp.bulkhead.dev
  names:
    categories:
    - bulkhead
    kind: ManagementClusterContent
    plural: managementclustercontents
    shortNames:
    - mcc
    singular: managementclustercontent
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.content.kind
      name: Kind
      type: string
    - jsonPath: .status.managementCluster
      name: Management
      type: string
    - jsonPath: .status.conditions[?(@.type=="Degraded")].status
      name: Degraded
      type: string
    - jsonPath: .status.conditions[?(@.type=="Degraded")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: What was last read of a HostedCluster or a NodePool. The bundle plugin keeps it up to date; do not edit it.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          status:
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      maxLength: 1024
                      minLength: 1
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      maxLength: 316
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              content:
                description: The object, or its mirrored fields, from the last good report. While Degraded is True, there may be a newer state.
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-preserve-unknown-fields: true
              managementCluster:
                description: Where that report came from.
                type: string
            type: object
        required: []
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodepools.hcp.bulkhead.dev
spec:
  group: hcp.bulkhead.dev
  names:
    categories:
    - bulkhead
    kind: NodePool
    plural: nodepools
    shortNames:
    - hcpnodepool
    singular: nodepool
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.clusterName
      name: Cluster
      type: string
    - jsonPath: .status.bundle.namespace
      name: Management
      type: string
    - jsonPath: .status.conditions[?(@.type=="BundleReady")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="BundleReady")].reason
      name: Reason
      type: string
    - jsonPath: .status.bundle.name
      name: Bundle
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Asks for a copy, on the hub, of one HyperShift NodePool.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            properties:
              name:
                maxLength: 63
                type: string
            type: object
          spec:
            properties:
              clusterName:
                description: The name of its Cluster in this namespace.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
              nodePoolName:
                description: The name of the NodePool to mirror, if it is not `HOSTEDCLUSTER-NAME`, with NAME this object's own.
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
            required:
            - clusterName
            type: object
            x-kubernetes-validations:
            - message: spec is immutable
              rule: self == oldSelf
          status:
            properties:
              bundle:
                description: Names this object's ManifestWork, from before that is created.
                properties:
                  name:
                    description: The ManifestWork's name.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  namespace:
                    description: The ManifestWork's namespace, which is named after the management cluster.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  staleDeletes:
                    description: How many times it has been replaced for want of an answer from the work agent. A good report resets it.
                    format: int32
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                  uid:
                    description: The ManifestWork's UID, absent until it exists.
                    type: string
                required:
                - namespace
                - name
                type: object
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      maxLength: 1024
                      minLength: 1
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      maxLength: 316
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
