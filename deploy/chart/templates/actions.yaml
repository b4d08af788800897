{{- $clusterRole := printf "%s-actions" .Release.Name }}
{{- $isUsed := false }}
{{- range .Values.teams }}
{{- if (.pages).actions }}
{{- $isUsed = true }}
{{- $viewer := dict "account" "airflow-viewer" "namespace" .namespace "subjects" (.pages).subjects }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: airflow-kueue-actions
  namespace: {{ toYaml .namespace }}
rules:
  # No such subresource exists. The pages show their buttons only if this is granted.
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads/airflow-actions]
    verbs: [create]
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads]
    verbs: [patch]
{{- include "airflow-kueue.binding" (dict "name" "airflow-kueue-actions" "in" .namespace "role" "airflow-kueue-actions" "to" $viewer) }}
{{- include "airflow-kueue.binding" (dict "name" (printf "%s-%s" $clusterRole .namespace) "role" $clusterRole "to" $viewer) }}
{{- end }}
{{- end }}
{{- if $isUsed }}
---
# To offer the priority classes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $clusterRole }}
rules:
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloadpriorityclasses]
    verbs: [list]
{{- end }}
