---
# Flavors say where admitted pods go, the classes give a Workload its priority, and a ClusterQueue
# shows whether a job can ever fit.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ toYaml .Release.Name }}
rules:
  - apiGroups: [kueue.x-k8s.io]
    resources: [clusterqueues, resourceflavors, workloadpriorityclasses]
    verbs: [get]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list]
  # To say how much a queue can borrow.
  - apiGroups: [kueue.x-k8s.io]
    resources: [clusterqueues, cohorts]
    verbs: [list]
{{- range .Values.teams }}
{{- if dig "createNamespace" true . }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: {{ toYaml .namespace }}
  annotations:
    helm.sh/resource-policy: keep
{{- end }}
{{- $airflow := dict "account" "airflow" "namespace" .namespace "subjects" (.airflow).subjects }}
{{- if not $airflow.subjects }}
{{- include "airflow-kueue.account" $airflow }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: airflow-kueue
  namespace: {{ toYaml .namespace }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, watch, patch, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # To read a job's progress and use from its driver, and for steps to reach their session. Which
  # verb counts depends on the version of Kubernetes.
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [create, get]
  # To find the cluster that a job's spark:// master names.
  - apiGroups: [""]
    resources: [services]
    verbs: [get]
  # To say why a pod doesn't start.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # The Workload owns these, so garbage collection deletes them.
  - apiGroups: [""]
    resources: [configmaps, secrets, services]
    verbs: [create]
  # To mask the values of a run's own Secret in its log, and to read a session's token. RBAC can't
  # narrow this to those Secrets, but an account that creates pods can mount any Secret anyway.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads]
    verbs: [create, get, list, watch, patch, delete]
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads/status]
    verbs: [patch]
  # For blockOwnerDeletion, where OwnerReferencesPermissionEnforcement is on, as in OpenShift.
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads/finalizers]
    verbs: [update]
  - apiGroups: [kueue.x-k8s.io]
    resources: [localqueues]
    verbs: [get, list]
  # To show a run's place in its queue.
  - apiGroups: [visibility.kueue.x-k8s.io]
    resources: [localqueues/pendingworkloads]
    verbs: [get]
  # To ask whether the driver's account may create pods, at submission and in `airflow-kueue doctor`.
  - apiGroups: [authorization.k8s.io]
    resources: [localsubjectaccessreviews]
    verbs: [create]
{{- include "airflow-kueue.binding" (dict "name" "airflow-kueue" "in" .namespace "role" "airflow-kueue" "to" $airflow) }}
{{- include "airflow-kueue.binding" (dict "name" (printf "%s-%s" $.Release.Name .namespace) "role" $.Release.Name "to" $airflow) }}
{{- $driver := dict "account" (dig "driver" "name" "spark-driver" .) "namespace" .namespace "annotations" (.driver).annotations }}
{{- include "airflow-kueue.account" $driver }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: spark-driver
  namespace: {{ toYaml .namespace }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, watch, patch, delete, deletecollection]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create, deletecollection]
{{- include "airflow-kueue.binding" (dict "name" "spark-driver" "in" .namespace "role" "spark-driver" "to" $driver) }}
{{- end }}
