"""For an Airflow with PostgreSQL, two schedulers and two triggerers."""

from datetime import UTC, datetime

from airflow.sdk import DAG

from tests.e2e.jobs import job

with DAG("nightly", schedule="@daily", start_date=datetime(2020, 1, 1, tzinfo=UTC), catchup=False):
    job("job", "queued", script="true")

with DAG("replicas"):
    for number in range(6):
        job(f"job_{number}", workers=1)
