"""A fixed group: three shards serve a number each, and a collector adds them up.

Kueue admits all four pods together. The collector leads, so its exit stops the shards.
"""

from airflow.sdk import DAG

from airflow_provider_kueue import KueuePodGroupOperator, PodRole

SERVE = "expr $POD_GROUP_INDEX + 1 >/tmp/part; trap exit TERM; httpd -f -p 8080 -h /tmp & wait"

# Pods start in any order, so the collector asks until each shard answers.
COLLECT = """
for index in 0 1 2; do
  until part=`wget -q -T 2 -O - http://shard-$index.$POD_GROUP:8080/part`; do sleep 1; done
  total=`expr ${total:-0} + $part`
done
echo "Result: the shards add up to $total"
"""

with DAG("pod_group", params={"image": "busybox:1.37", "queue": "analytics"}):
    KueuePodGroupOperator(
        task_id="add_up",
        queue_name="{{ params.queue }}",
        roles=[
            PodRole(
                name="collector",
                image="{{ params.image }}",
                cmds=["sh", "-c", COLLECT],
                container_resources={"requests": {"cpu": "200m", "memory": "64Mi"}},
            ),
            PodRole(
                name="shard",
                count=3,
                replacements=1,
                image="{{ params.image }}",
                cmds=["sh", "-c", SERVE],
                container_resources={"requests": {"cpu": "100m", "memory": "32Mi"}},
            ),
        ],
        lead="collector",
    )
