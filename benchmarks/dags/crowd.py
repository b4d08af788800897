"""As many Spark tasks as BENCH_TASKS says, all at once."""

import json
import os

from airflow.sdk import DAG

from airflow_provider_kueue import KueueSparkDriverOperator

with DAG("crowd", schedule=None, max_active_tasks=10_000):
    KueueSparkDriverOperator.partial(task_id="job", **json.loads(os.environ["BENCH_JOB"])).expand(
        application_args=[[number] for number in range(int(os.environ["BENCH_TASKS"]))]
    )
