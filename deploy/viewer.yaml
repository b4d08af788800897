# Read-only access to the runs in the namespace `spark`: enough for the pages in Airflow's UI, and
# for `airflow-kueue list` and `describe`. Apply it after rbac.yaml, and change the subjects of both
# bindings to the account of Airflow's API server.
# `make manifests` generates this file.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: airflow-viewer
  namespace: spark
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: airflow-kueue-viewer-spark
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: airflow-kueue
subjects:
  - kind: ServiceAccount
    name: airflow-viewer
    namespace: spark
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: airflow-kueue-viewer
  namespace: spark
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads, localqueues]
    verbs: [get, list]
  - apiGroups: [visibility.kueue.x-k8s.io]
    resources: [localqueues/pendingworkloads]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: airflow-kueue-viewer
  namespace: spark
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: airflow-kueue-viewer
subjects:
  - kind: ServiceAccount
    name: airflow-viewer
    namespace: spark
