"""The README's DAG, at a size that suits the sandbox."""

from airflow.sdk import DAG

from airflow_provider_kueue import KueueSparkDriverOperator

with DAG("spark_pi", params={"image": "apache/spark:4.0.1", "queue": "analytics"}):
    KueueSparkDriverOperator(
        task_id="pi",
        queue_name="{{ params.queue }}",
        image="{{ params.image }}",
        application="local:///opt/spark/examples/src/main/python/pi.py",
        driver={"memory": "600m", "service_account": "spark-driver"},
        executor={"instances": 1, "cores": 1, "memory": "600m"},
    )
