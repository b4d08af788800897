{{- $apiVersion := printf "kueue.x-k8s.io/%s" .Values.kueueApiVersion }}
{{- range .Values.flavors }}
---
apiVersion: {{ $apiVersion }}
kind: ResourceFlavor
metadata:
  name: {{ toYaml .name }}
{{- with omit . "name" }}
spec: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- range $team := .Values.teams }}
{{- range .queues }}
{{- $clusterQueue := include "airflow-kueue.clusterQueue" (dict "team" $team "queue" .) }}
{{- if .quotas }}
{{- $preemption := dict "withinClusterQueue" "LowerPriority" }}
---
apiVersion: {{ $apiVersion }}
kind: ClusterQueue
metadata:
  name: {{ toYaml $clusterQueue }}
spec:
  namespaceSelector:
    matchLabels:
      kubernetes.io/metadata.name: {{ toYaml $team.namespace }}
  {{- with $team.cohort }}
  {{- $_ := set $preemption "reclaimWithinCohort" "Any" }}
  {{ eq $.Values.kueueApiVersion "v1beta1" | ternary "cohort" "cohortName" }}: {{ toYaml . }}
  {{- end }}
  {{- with .queueingStrategy }}
  queueingStrategy: {{ . }}
  {{- end }}
  preemption: {{- mergeOverwrite $preemption (.preemption | default dict) | toYaml | nindent 4 }}
  resourceGroups:
    - coveredResources: {{ keys (first .quotas).nominal | sortAlpha | toJson }}
      flavors:
        {{- range $quota := .quotas }}
        - name: {{ toYaml .flavor }}
          resources:
            {{- range $resource, $amount := .nominal }}
            - name: {{ toYaml $resource }}
              {{- $amounts := dict "nominalQuota" $quota.nominal "borrowingLimit" $quota.borrowingLimit "lendingLimit" $quota.lendingLimit }}
              {{- range $field, $byResource := $amounts }}
              {{- if hasKey ($byResource | default dict) $resource }}
              {{- /* As text: Kueue takes no fraction as a number. */}}
              {{ $field }}: {{ index $byResource $resource | toJson | trimAll "\"" | quote }}
              {{- end }}
              {{- end }}
            {{- end }}
        {{- end }}
{{- end }}
---
apiVersion: {{ $apiVersion }}
kind: LocalQueue
metadata:
  name: {{ toYaml .name }}
  namespace: {{ toYaml $team.namespace }}
spec:
  clusterQueue: {{ toYaml $clusterQueue }}
{{- end }}
{{- end }}
{{- range .Values.priorityClasses }}
---
apiVersion: {{ $apiVersion }}
kind: WorkloadPriorityClass
metadata:
  name: {{ toYaml .name }}
value: {{ int .value }}
{{- with .description }}
description: {{ toJson . }}
{{- end }}
{{- end }}
