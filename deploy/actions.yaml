# Optional: the buttons on the pages in Airflow's UI, for the runs in the namespace `spark`. Apply
# it after viewer.yaml. Change the subjects of both bindings to the account with which Airflow's API
# server reaches the cluster.
# `make manifests` generates this file.
# To offer the priority classes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: airflow-kueue-actions
rules:
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloadpriorityclasses]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: airflow-kueue-actions-spark
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: airflow-kueue-actions
subjects:
  - kind: ServiceAccount
    name: airflow-viewer
    namespace: spark
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: airflow-kueue-actions
  namespace: spark
rules:
  # No such subresource exists. The pages show their buttons only if this is granted.
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads/airflow-actions]
    verbs: [create]
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: airflow-kueue-actions
  namespace: spark
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: airflow-kueue-actions
subjects:
  - kind: ServiceAccount
    name: airflow-viewer
    namespace: spark
