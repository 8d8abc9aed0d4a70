apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: plugins.bulkhead.dev
spec:
  group: bulkhead.dev
  names:
    kind: Plugin
    listKind: PluginList
    plural: plugins
    singular: plugin
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .status.digest
      name: Digest
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.source
      name: Source
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A plugin for a Bulkhead host that was started with this namespace as its --plugin-namespace.
        properties:
          spec:
            description: The plugin's settings.
            properties:
              allow:
                description: The most that it may request. A settings file without it allows all that the plugin requests.
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
              clusterScoped:
                description: 'With `namespaces`: the resources of others'' CRDs that have no namespace, and so need a ClusterRole.'
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
              config:
                description: The plugin's own settings.
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
              dryRun:
                description: The server stores none of its writes, which are shown as diffs instead.
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
              limits:
                description: What it may use.
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
              logLevel:
                description: Its own log level, in place of the host's.
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
              namespaces:
                description: Narrows all its namespaced watches and rules to these namespaces.
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
              paused:
                description: Its watches run, and its controllers do not.
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
              pullSecret:
                description: The Secret, as `namespace/name`, with the login for the source's registry.
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
              serviceAccount:
                description: The account, as `namespace/name`, that its requests impersonate.
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
              source:
                description: Where the component is, such as `oci://registry.example/greeter:1.0`.
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
            required:
            - source
            - serviceAccount
            - allow
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: How the plugin is doing on all replicas.
            type: object
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
