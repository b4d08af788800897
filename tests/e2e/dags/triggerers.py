"""Tasks that stay deferred while their triggerers come and go."""

from datetime import timedelta

from airflow.sdk import DAG

from tests.e2e.jobs import LIMITS, job

with DAG("survivors"):
    job("running", workers=2)
    job("queued", "queued", script="true")

for limit in LIMITS:
    with DAG(f"unwatched_{limit}", default_args={"execution_timeout": timedelta(seconds=limit)}):
        job("overdue")
        job("punctual")
