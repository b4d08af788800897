{{- /* What the schema can't express. This file renders nothing. */}}
{{- $namespaces := list }}
{{- $clusterQueues := list }}
{{- range $t, $team := .Values.teams }}
  {{- if has .namespace $namespaces }}
    {{- fail (printf "teams[%d].namespace: %s is also another team's. Give each team its own" $t .namespace) }}
  {{- end }}
  {{- $namespaces = append $namespaces .namespace }}
  {{- if and (dig "pages" "actions" false $team) (not (dig "pages" "enabled" true $team)) }}
    {{- fail (printf "teams[%d].pages.actions: the buttons need the pages. Set pages.enabled" $t) }}
  {{- end }}
  {{- $names := list }}
  {{- range $q, $queue := .queues }}
    {{- $field := printf "teams[%d].queues[%d]" $t $q }}
    {{- if has .name $names }}
      {{- fail (printf "%s.name: the team has two queues named %s. Rename one" $field .name) }}
    {{- end }}
    {{- $names = append $names .name }}
    {{- if .quotas }}
      {{- $name := include "airflow-kueue.clusterQueue" (dict "team" $team "queue" $queue) }}
      {{- if has $name $clusterQueues }}
        {{- fail (printf "%s: ClusterQueue %s has quotas in two places. Set clusterQueue to another name" $field $name) }}
      {{- end }}
      {{- $clusterQueues = append $clusterQueues $name }}
    {{- else if not .clusterQueue }}
      {{- fail (printf "%s: give it quotas, or set clusterQueue to one that exists" $field) }}
    {{- end }}
    {{- range $n, $quota := .quotas }}
      {{- $covered := keys (first $queue.quotas).nominal | sortAlpha }}
      {{- if not (deepEqual (keys .nominal | sortAlpha) $covered) }}
        {{- fail (printf "%s.quotas[%d].nominal: list the same resources for each flavor (%s)" $field $n (join ", " $covered)) }}
      {{- end }}
      {{- range $limit := list "borrowingLimit" "lendingLimit" }}
        {{- range $resource, $_ := index $quota $limit }}
          {{- if not $team.cohort }}
            {{- fail (printf "%s.quotas[%d].%s: it needs a cohort. Set teams[%d].cohort" $field $n $limit $t) }}
          {{- else if not (has $resource $covered) }}
            {{- fail (printf "%s.quotas[%d].%s: add %s to nominal" $field $n $limit $resource) }}
          {{- end }}
        {{- end }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- range $t, $team := .Values.teams }}
  {{- range $prefix := list "viewer-" "actions-" }}
    {{- if has (print $prefix $team.namespace) $namespaces }}
      {{- fail (printf "teams: %s%s and %s would have bindings of the same name. Rename one" $prefix $team.namespace $team.namespace) }}
    {{- end }}
  {{- end }}
  {{- if has (.driver).name (list "airflow" "airflow-viewer") }}
    {{- fail (printf "teams[%d].driver.name: %s is Airflow's account. Choose another name" $t .driver.name) }}
  {{- end }}
  {{- range $part := list "airflow" "pages" }}
    {{- range (index $team $part | default dict).subjects }}
      {{- if and (has .namespace $namespaces) (ne (.namespace | default "") $team.namespace) }}
        {{- fail (printf "teams[%d].%s.subjects: team %s could run pods as %s. Use an account outside its namespace" $t $part .namespace .name) }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if and (or .Values.controller.enabled .Values.sweep.enabled) (has .Release.Namespace $namespaces) (gt (len $namespaces) 1) }}
  {{- fail (printf "--namespace: pods in %s could use the account of the controller or the sweep against other teams. Install into a namespace that is no team's" .Release.Namespace) }}
{{- end }}
{{- if and (or .Values.monitoring.prometheusOperator .Values.monitoring.grafanaDashboard) (not .Values.controller.enabled) }}
  {{- fail "monitoring: the metrics come from the controller. Set controller.enabled" }}
{{- end }}
