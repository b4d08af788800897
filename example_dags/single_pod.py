"""One pod waits in a Kueue queue for as long as it takes, and holds no worker meanwhile."""

from airflow.sdk import DAG

from airflow_provider_kueue import KueuePodOperator

with DAG("single_pod", params={"image": "busybox:1.37", "queue": "analytics"}):
    KueuePodOperator(
        task_id="greet",
        queue_name="{{ params.queue }}",
        image="{{ params.image }}",
        cmds=["sh", "-c"],
        arguments=['echo "Hello from $GREETER"'],
        env_vars={"GREETER": "{{ dag.dag_id }}"},
        container_resources={"requests": {"cpu": "100m", "memory": "32Mi"}},
    )
