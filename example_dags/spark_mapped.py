"""One Spark job for each divisor. Each returns a small result, and marks an asset as updated.

The queue and the image come from `default_args`, and the driver's result from its output.
"""

from airflow.sdk import DAG, Asset, task

from airflow_provider_kueue import KueueSparkDriverOperator, RunResult

APPLICATION = """
import json
import sys
from pyspark import SparkContext

divisor = int(sys.argv[1])
spark = SparkContext()
count = spark.range(1, 1001, numSlices=2).filter(lambda number: number % divisor == 0).count()
spark.stop()
with open("/dev/termination-log", "w") as output:
    json.dump({"divisor": divisor, "multiples": count}, output)
"""

with DAG(
    "spark_mapped",
    params={"image": "apache/spark:4.0.1", "queue": "analytics"},
    default_args={"queue_name": "{{ params.queue }}", "image": "{{ params.image }}"},
):
    counts = KueueSparkDriverOperator.partial(
        task_id="count",
        application_code=APPLICATION,
        driver={"cores": 1, "memory": "512m", "service_account": "spark-driver"},
        executor={"instances": 1, "cores": 1, "memory": "512m"},
        outlets=[Asset("multiples")],
    ).expand(application_args=[[3], [7]])

    @task
    def total(runs: list[RunResult]) -> int:
        return sum(run["output"]["multiples"] for run in runs)

    total(counts.output)
