"""Tasks that learn from their earlier tries and DAG runs."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from airflow.sdk import DAG

import tests.e2e
from airflow_provider_kueue import KueueSparkDriverOperator
from sandbox.images import Images
from tests.e2e.jobs import job, sensor

with DAG("recurring", start_date=datetime(2020, 1, 1, tzinfo=UTC)):
    job("operator", script="true")
    sensor("sensor", "deferred", script="true")

with DAG("tries"):
    job("failing", script="exit 3", retries=1, retry_delay=timedelta(0))

with DAG("autosized"):
    KueueSparkDriverOperator(
        task_id="job",
        queue_name="main",
        image=Images.spark,
        application_code=Path(tests.e2e.__path__[0], "aggregate.py").read_text(),
        application_args=["{{ dag_run.conf['mebibytes'] }}", 25],
        driver={"cores": "200m", "memory": "2g", "service_account": "spark-driver"},
        executor={"instances": 1, "cores": "200m", "memory": "4g"},
        autosize=True,
    )
