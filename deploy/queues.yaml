# A sample: one queue, `analytics`, for the namespace `spark`, and two priorities.
# `make manifests` generates this file.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: analytics
spec:
  namespaceSelector:
    matchLabels:
      kubernetes.io/metadata.name: spark
  preemption:
    withinClusterQueue: LowerPriority
  resourceGroups:
    - coveredResources: ["cpu","memory"]
      flavors:
        - name: default-flavor
          resources:
            - name: cpu
              nominalQuota: "32"
            - name: memory
              nominalQuota: "128Gi"
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: analytics
  namespace: spark
spec:
  clusterQueue: analytics
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: default-flavor
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: WorkloadPriorityClass
metadata:
  name: urgent
value: 1000
description: "Preempts other jobs in its queue."
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: WorkloadPriorityClass
metadata:
  name: spare
value: -1000
description: "Runs on idle quota and gives it up first. Suits executors added by dynamic allocation."
