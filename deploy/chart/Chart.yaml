apiVersion: v2
name: bulkhead
description: A Kubernetes controller host that runs reconcilers as WebAssembly components
type: application
version: 0.1.0
appVersion: 0.1.0
