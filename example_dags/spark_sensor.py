"""An operator submits a Spark job and ends at once. A sensor sees the job through.

Tasks that don't need the job's output can follow `submit`; those that do follow `wait`.
"""

from airflow.sdk import DAG, task

from airflow_provider_kueue import KueueSparkDriverOperator, KueueSparkDriverSensor, RunResult

APPLICATION = """
import socket
from pyspark import SparkContext

spark = SparkContext()
numbers = spark.range(1, 1001, numSlices=2)
hosts = set(numbers.map(lambda _: socket.gethostname()).collect())
print(f"Result: the sum is {numbers.sum()}, added up on {', '.join(hosts)}")
spark.stop()
"""

with DAG("spark_sensor", params={"image": "apache/spark:4.0.1", "queue": "analytics"}):
    submit = KueueSparkDriverOperator(
        task_id="submit",
        wait_until="submitted",
        queue_name="{{ params.queue }}",
        image="{{ params.image }}",
        application_code=APPLICATION,
        driver={"cores": 1, "memory": "512m", "service_account": "spark-driver"},
        executor={"instances": 1, "cores": 1, "memory": "512m"},
    )
    wait = KueueSparkDriverSensor(task_id="wait", run=submit.output, timeout=3600)

    @task
    def report(run: RunResult) -> str:
        return f"{run['application_id']} waited {run['seconds_queued']} s for quota"

    report(wait.output)
