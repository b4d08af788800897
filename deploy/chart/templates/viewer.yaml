{{- range .Values.teams }}
{{- if dig "pages" "enabled" true . }}
{{- $viewer := dict "account" "airflow-viewer" "namespace" .namespace "subjects" (.pages).subjects }}
{{- if not $viewer.subjects }}
{{- include "airflow-kueue.account" $viewer }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: airflow-kueue-viewer
  namespace: {{ toYaml .namespace }}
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
{{- include "airflow-kueue.binding" (dict "name" "airflow-kueue-viewer" "in" .namespace "role" "airflow-kueue-viewer" "to" $viewer) }}
{{- include "airflow-kueue.binding" (dict "name" (printf "%s-viewer-%s" $.Release.Name .namespace) "role" $.Release.Name "to" $viewer) }}
{{- end }}
{{- end }}
