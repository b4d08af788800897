{{- if .Values.controller.enabled }}
{{- include "airflow-kueue.commandAccount" (dict "root" . "command" "controller") }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-controller
  # Kueue would queue this pod too if the namespace had a LocalQueue named `default`, or with
  # manageJobsWithoutQueueName. In that case run it in another namespace.
  namespace: {{ toYaml .Release.Namespace }}
spec:
  replicas: {{ .Values.controller.replicas }}
  selector:
    matchLabels:
      app.kubernetes.io/name: {{ .Release.Name }}-controller
  template:
    {{- $pod := dict "root" . "command" "controller" "restartPolicy" "Always" "options" (list "--listen=:8080") }}
    {{- include "airflow-kueue.commandPod" $pod | nindent 4 }}
          ports:
            - name: metrics
              containerPort: 8080
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
{{- end }}
