"""Prints the seconds that an operator adds to a DAG file. Arguments: module, class, JSON fields.

Airflow's DAG parser is loaded first, since the file never pays for that. One task is made too, or
work that the import puts off until then would go uncounted.
"""

import json
import sys
import time
from importlib import import_module

import airflow.dag_processing.processor  # noqa: F401
from airflow.sdk import DAG, BaseOperator

if __name__ == "__main__":
    module, name, fields = sys.argv[1:]
    with DAG("bench"):
        BaseOperator(task_id="any")
        started = time.perf_counter()
        getattr(import_module(module), name)(task_id="job", **json.loads(fields))
        print(time.perf_counter() - started)
