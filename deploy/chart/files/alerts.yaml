# Each copy of the controller reports the same runs, so the rules take the maximum over the copies.
groups:
  - name: airflow-kueue
    rules:
      - alert: AirflowKueueRunsUnmanaged
        expr: max by (namespace, queue) (airflow_kueue_unmanaged_runs) > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "Nothing is managing {{ $value }} run(s) in queue {{ $labels.namespace }}/{{ $labels.queue }}"
          description: They hold quota. Look for "Leaving the run alone" in the controller's log, and check the triggerers.
      - alert: AirflowKueueQuotaIdle
        expr: max by (namespace, queue) (airflow_kueue_oldest_idle_seconds) > 15 * 60
        labels:
          severity: warning
        annotations:
          summary: "A run in queue {{ $labels.namespace }}/{{ $labels.queue }} has held quota for {{ $value | humanizeDuration }} with no running pod"
          description: "`airflow-kueue list` shows which, and `describe` says why its pods don't start."
      - alert: AirflowKueueLongWait
        expr: max by (namespace, queue) (airflow_kueue_oldest_wait_seconds) > 2 * 3600
        labels:
          severity: warning
        annotations:
          summary: "A run has waited {{ $value | humanizeDuration }} in queue {{ $labels.namespace }}/{{ $labels.queue }}"
          description: The Kueue page in Airflow shows what it lacks, and who holds the quota.
      - alert: AirflowKueueSlowReactions
        expr: histogram_quantile(0.95, sum by (namespace, step, le) (rate(airflow_kueue_reaction_seconds_bucket[10m]))) > 10
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The step {{ $labels.step }} takes over 10 seconds in namespace {{ $labels.namespace }}"
          description: Check the API server's latency, and the controller's CPU.
      - alert: AirflowKueueRunsUnreadable
        expr: max by (namespace) (airflow_kueue_runs{state="unreadable"}) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The controller can't read some runs in namespace {{ $labels.namespace }}"
          description: Its log names them. If a later release stored them, upgrade the controller.
      - alert: AirflowKueueControllerDown
        expr: max by (namespace) (airflow_kueue_watching) == 0 or absent(airflow_kueue_watching)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No controller is watching the runs
          description: The other alerts can't fire, and runs depend on Airflow's triggerers. See the controller's log.
