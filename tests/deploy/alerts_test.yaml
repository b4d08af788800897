# For `promtool test rules`. Each alert has a moment before it is due, and one when it is.
rule_files: [../../deploy/chart/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: two copies of the controller give one alert
    input_series:
      - {series: 'airflow_kueue_unmanaged_runs{namespace="a", queue="q", pod="1"}', values: 0 1 0 2 2}
      - {series: 'airflow_kueue_unmanaged_runs{namespace="a", queue="q", pod="2"}', values: 0 1 0 2 2}
    promql_expr_test:
      - {expr: &unmanaged 'count(ALERTS{alertname="AirflowKueueRunsUnmanaged", alertstate="firing"})', eval_time: 3m}
      - {expr: *unmanaged, eval_time: 4m, exp_samples: &one [{labels: "{}", value: 1}]}
  - name: idle quota
    input_series:
      - {series: 'airflow_kueue_oldest_idle_seconds{namespace="a", queue="q"}', values: 0+60x20}
    alert_rule_test:
      - {alertname: AirflowKueueQuotaIdle, eval_time: 15m}
      - alertname: AirflowKueueQuotaIdle
        eval_time: 16m
        exp_alerts:
          - exp_labels: {namespace: a, queue: q, severity: warning}
            exp_annotations:
              summary: A run in queue a/q has held quota for 16m 0s with no running pod
              description: "`airflow-kueue list` shows which, and `describe` says why its pods don't start."
  - name: a long wait
    input_series:
      - {series: 'airflow_kueue_oldest_wait_seconds{namespace="a", queue="q"}', values: 0+60x130}
    promql_expr_test:
      - {expr: &wait 'count(ALERTS{alertname="AirflowKueueLongWait", alertstate="firing"})', eval_time: 120m}
      - {expr: *wait, eval_time: 121m, exp_samples: *one}
  - name: only the step that is slow
    input_series:
      - {series: 'airflow_kueue_reaction_seconds_bucket{namespace="a", step="start", le="10.0"}', values: 0+1x30}
      - {series: 'airflow_kueue_reaction_seconds_bucket{namespace="a", step="start", le="30.0"}', values: 0+2x30}
      - {series: 'airflow_kueue_reaction_seconds_bucket{namespace="a", step="start", le="+Inf"}', values: 0+2x30}
      - {series: 'airflow_kueue_reaction_seconds_bucket{namespace="a", step="stop", le="10.0"}', values: 0+2x30}
      - {series: 'airflow_kueue_reaction_seconds_bucket{namespace="a", step="stop", le="+Inf"}', values: 0+2x30}
    promql_expr_test:
      - {expr: &slow 'count(ALERTS{alertname="AirflowKueueSlowReactions", alertstate="firing"})', eval_time: 15m}
      - {expr: *slow, eval_time: 17m, exp_samples: *one}
  - name: runs of a later release
    input_series:
      - {series: 'airflow_kueue_runs{namespace="a", queue="q", state="unreadable"}', values: 1+0x10}
      - {series: 'airflow_kueue_runs{namespace="b", queue="q", state="queued"}', values: 1+0x10}
    promql_expr_test:
      - {expr: &unreadable 'count(ALERTS{alertname="AirflowKueueRunsUnreadable", alertstate="firing"})', eval_time: 4m}
      - {expr: *unreadable, eval_time: 5m, exp_samples: *one}
  - name: one copy that watches is enough
    input_series:
      - {series: 'airflow_kueue_watching{namespace="a", pod="1"}', values: 0+0x20}
      - {series: 'airflow_kueue_watching{namespace="a", pod="2"}', values: 1+0x9 0+0x10}
    promql_expr_test:
      - {expr: &down 'count(ALERTS{alertname="AirflowKueueControllerDown", alertstate="firing"})', eval_time: 14m}
      - {expr: *down, eval_time: 15m, exp_samples: *one}
  - name: no controller is scraped
    promql_expr_test:
      - {expr: *down, eval_time: 5m, exp_samples: *one}
