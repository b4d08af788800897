{{- if .Values.sweep.enabled }}
{{- include "airflow-kueue.commandAccount" (dict "root" . "command" "sweep") }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ .Release.Name }}-sweep
  namespace: {{ toYaml .Release.Namespace }}
spec:
  schedule: {{ toJson .Values.sweep.schedule }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # The next sweep is the retry.
      backoffLimit: 0
      activeDeadlineSeconds: 1800
      template:
        {{- $options := list (print "--finished-for=" .Values.sweep.finishedFor) (print "--abandoned-for=" .Values.sweep.abandonedFor) }}
        {{- $pod := dict "root" . "command" "sweep" "restartPolicy" "Never" "options" $options }}
        {{- include "airflow-kueue.commandPod" $pod | nindent 8 }}
{{- end }}
