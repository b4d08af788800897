"""A standalone Spark cluster that lives for one job.

Kueue admits the master, the workers and the job's driver together. When the job ends, the cluster
is stopped and its quota goes back. No pod needs any rights in Kubernetes.
"""

from airflow.sdk import DAG

from airflow_provider_kueue import KueuePodGroupOperator, PodRole

APPLICATION = """
import socket
from pyspark import SparkContext

spark = SparkContext()
numbers = spark.range(1, 1001, numSlices=2)
hosts = set(numbers.map(lambda _: socket.gethostname()).collect())
print(f"Result: the sum is {numbers.sum()}, added up on {', '.join(sorted(hosts))}")
spark.stop()
"""

# Pods start in any order, and Spark gives up on a master that it can't reach soon.
AWAIT_MASTER = "until (: >/dev/tcp/master.$POD_GROUP/7077) 2>/dev/null; do sleep 1; done"
MASTER = "spark://master.$POD_GROUP:7077"
DAEMON = "exec /opt/spark/bin/spark-class org.apache.spark.deploy"
POD_IP = {"name": "SPARK_LOCAL_HOSTNAME", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}


def spark_role(name: str, script: str, *, memory: str, count: int | str = 1) -> PodRole:
    return PodRole(
        name=name,
        count=count,
        image="{{ params.image }}",
        cmds=["bash", "-c", script],
        env_vars=[POD_IP, {"name": "SPARK_DAEMON_MEMORY", "value": "256m"}],
        container_resources={"requests": {"cpu": 1, "memory": memory}},
    )


with DAG(
    "spark_standalone", params={"image": "apache/spark:4.0.1", "queue": "analytics", "workers": 2}
):
    KueuePodGroupOperator(
        task_id="add_up",
        queue_name="{{ params.queue }}",
        roles=[
            spark_role("master", f"{DAEMON}.master.Master", memory="512Mi"),
            spark_role(
                "worker",
                f"{AWAIT_MASTER}\n{DAEMON}.worker.Worker -c 1 -m 512m -d /tmp/work {MASTER}",
                memory="1536Mi",
                count="{{ params.workers }}",
            ),
            spark_role(
                "job",
                f"cat >/tmp/job.py <<'END'{APPLICATION}END\n{AWAIT_MASTER}\n"
                f"exec /opt/spark/bin/spark-submit --master {MASTER} "
                "--driver-memory 512m --executor-memory 512m /tmp/job.py",
                memory="1Gi",
            ),
        ],
        lead="job",
    )
