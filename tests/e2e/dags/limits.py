"""Tasks that run out of time."""

from datetime import timedelta

from airflow.sdk import DAG

from tests.e2e.jobs import LIMITS, SENSOR_MODES, job, sensor

for limit in LIMITS:
    with DAG(f"overdue_{limit}", default_args={"execution_timeout": timedelta(seconds=limit)}):
        for phase in ("queued", "starting", "running"):
            job(phase, phase)
        job("blocking", deferrable=False)

with DAG("sensors", default_args={"retry_delay": timedelta(0)}):
    for mode in SENSOR_MODES:
        sensor(f"{mode}_succeeds", mode, script="sleep 5; echo done")
        sensor(f"{mode}_fails", mode, script="echo boom; exit 3", retries=1)
        sensor(f"{mode}_times_out", mode, timeout=4, retries=1)
        sensor(f"{mode}_skips", mode, "queued", timeout=4, soft_fail=True)
