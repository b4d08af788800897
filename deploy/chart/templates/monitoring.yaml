{{- if .Values.monitoring.prometheusOperator }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Release.Name }}-controller
  namespace: {{ toYaml .Release.Namespace }}
  labels: {{- toYaml .Values.monitoring.labels | nindent 4 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: {{ .Release.Name }}-controller
  podMetricsEndpoints:
    - port: metrics
      # So that `namespace` is the run's, and not the controller's.
      honorLabels: true
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ toYaml .Release.Name }}
  namespace: {{ toYaml .Release.Namespace }}
  labels: {{- toYaml .Values.monitoring.labels | nindent 4 }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.grafanaDashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-dashboard
  namespace: {{ toYaml .Release.Namespace }}
  labels:
    grafana_dashboard: "1"
data:
  airflow-kueue.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
