{{/* Names go through toYaml, so that a namespace such as `2024` or `no` stays text. */}}

{{/* The subjects that a team gave, or else the account that the chart creates for it. */}}
{{- define "airflow-kueue.subjects" -}}
{{- $account := dict "kind" "ServiceAccount" "name" .account "namespace" .namespace -}}
{{- toYaml (.subjects | default (list $account)) -}}
{{- end -}}

{{- define "airflow-kueue.account" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ toYaml .account }}
  namespace: {{ toYaml .namespace }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end -}}

{{/* Binds the Role `role` in the namespace `in`, or without `in` the ClusterRole, to `to`. */}}
{{- define "airflow-kueue.binding" }}
{{- $kind := .in | empty | ternary "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ toYaml .name }}
  {{- with .in }}
  namespace: {{ toYaml . }}
  {{- end }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ toYaml .role }}
subjects: {{- include "airflow-kueue.subjects" .to | nindent 2 }}
{{- end -}}

{{/* The account of the controller or the sweep, which has Airflow's roles in every team's namespace. */}}
{{- define "airflow-kueue.commandAccount" }}
{{- $release := .root.Release }}
{{- $name := printf "%s-%s" $release.Name .command }}
{{- $to := dict "account" $name "namespace" $release.Namespace }}
{{- include "airflow-kueue.account" $to }}
{{- range .root.Values.teams }}
{{- include "airflow-kueue.binding" (dict "name" $name "in" .namespace "role" "airflow-kueue" "to" $to) }}
{{- end }}
{{- include "airflow-kueue.binding" (dict "name" (printf "%s-%s" $name $release.Namespace) "role" $release.Name "to" $to) }}
{{- end -}}

{{/* The pod template of the controller or the sweep. It ends inside the container. */}}
{{- define "airflow-kueue.commandPod" -}}
{{- $values := .root.Values }}
{{- $own := index $values .command }}
{{- $name := printf "%s-%s" .root.Release.Name .command -}}
metadata:
  labels:
    app.kubernetes.io/name: {{ $name }}
  {{- with $own.podAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  serviceAccountName: {{ $name }}
  restartPolicy: {{ .restartPolicy }}
  {{- with $values.image.pullSecrets }}
  imagePullSecrets: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- with $own.nodeSelector }}
  nodeSelector: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- with $own.tolerations }}
  tolerations: {{- toYaml . | nindent 4 }}
  {{- end }}
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    seccompProfile:
      type: RuntimeDefault
  volumes:
    - name: tmp
      emptyDir: {}
  containers:
    - name: {{ .command }}
      image: {{ printf "%s:%s" $values.image.repository ($values.image.tag | default .root.Chart.AppVersion) | toYaml }}
      args:
        - {{ .command }}
        {{- range .options }}
        - {{ . }}
        {{- end }}
        {{- range $values.teams }}
        - --namespace={{ .namespace }}
        {{- end }}
      resources: {{- toYaml $own.resources | nindent 8 }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
      volumeMounts:
        - name: tmp
          mountPath: /tmp
{{- end -}}

{{- define "airflow-kueue.clusterQueue" -}}
{{- .queue.clusterQueue | default (printf "%s-%s" .team.namespace .queue.name) -}}
{{- end -}}
