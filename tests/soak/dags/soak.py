"""One task for each kind of job. The soak runs them under Airflow, and also without it."""

from datetime import timedelta

from airflow.sdk import DAG, task

from airflow_provider_kueue import (
    KueuePodGroupOperator,
    KueuePodOperator,
    KueueSparkCluster,
    KueueSparkDriverOperator,
    KueueSparkSession,
    KueueSparkSqlOperator,
    PodRole,
)

IMAGE = "localhost/never-pulled:4.0"
POD = {"image": IMAGE, "container_resources": {"requests": {"cpu": 1, "memory": "1Gi"}}}
SPARK = {"image": IMAGE, "driver": {"service_account": "spark-driver"}}
APPLICATION = {"application": "local:///job.py", **SPARK}
TWO = {"instances": 2}
DYNAMIC = {"enabled": "true", "initialExecutors": "1", "maxExecutors": "3"}
DEFAULTS = {"queue_name": "main", "max_reruns": 1000, "retries": 8, "retry_delay": timedelta(0)}

with DAG("soak", default_args=DEFAULTS, max_active_runs=64) as jobs:
    KueueSparkDriverOperator(task_id="spark", executor=TWO, **APPLICATION)
    KueueSparkDriverOperator(
        task_id="growing",
        conf={f"spark.dynamicAllocation.{key}": value for key, value in DYNAMIC.items()},
        **APPLICATION,
    )
    KueuePodOperator(task_id="pod", **POD)
    KueuePodGroupOperator(task_id="group", roles=[PodRole(name="member", count=2, **POD)])
    KueuePodGroupOperator(
        task_id="generating",
        roles=[
            PodRole(name="driver", service_account_name="spark-driver", **POD),
            PodRole(name="worker", generated=True, count=2, **POD),
        ],
    )

# Their tasks need answers that only a real Spark gives, so Airflow never runs these.
with DAG("without_airflow", default_args=DEFAULTS) as others:
    KueueSparkSqlOperator(task_id="sql", sql="SELECT 1", executor=TWO, **SPARK)

    @task.kueue_spark(executor=TWO, **SPARK)
    def function(spark):
        return 1

    function()
    with KueueSparkSession("session", executor=TWO, **SPARK):
        KueuePodOperator(task_id="step", **POD)
    with KueueSparkCluster("cluster", image=IMAGE, worker=TWO):
        KueuePodOperator(task_id="job", **POD)
