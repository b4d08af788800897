"""Prints the seconds that an operator's import adds to a DAG file. Arguments: module, class."""

import sys
import time
from importlib import import_module

from airflow.sdk import DAG, BaseOperator

if __name__ == "__main__":
    with DAG("without"):
        BaseOperator(task_id="any")
    started = time.perf_counter()
    getattr(import_module(sys.argv[1]), sys.argv[2])
    print(time.perf_counter() - started)
