"""Prints the CPU seconds from importing our operator until it defers. Argument: its own, as JSON.

The task runner is loaded first: a worker has it whichever operator it runs.
"""

import json
import sys
import time
import uuid
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

import airflow.sdk.execution_time.task_runner  # noqa: F401
from airflow.sdk import DAG
from airflow.sdk.exceptions import TaskDeferred


def submit(dag: DAG, arguments: dict[str, Any]) -> None:
    from airflow_provider_kueue import KueueSparkDriverOperator

    task = KueueSparkDriverOperator(task_id="job", dag=dag, **arguments)
    ti = SimpleNamespace(
        dag_id=dag.dag_id,
        task_id=task.task_id,
        run_id=uuid.uuid4().hex,
        map_index=-1,
        try_number=1,
        max_tries=0,
        xcom_push=lambda key, value: None,
        xcom_pull=lambda *_, **__: None,
    )
    context: Any = {"ti": ti, "dag": dag}
    task.render_template_fields(context)
    with suppress(TaskDeferred):
        task.execute(context)


if __name__ == "__main__":
    dag, started = DAG("bench"), time.process_time()
    submit(dag, json.loads(sys.argv[1]))
    print(time.process_time() - started)
