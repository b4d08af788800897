"""What someone on call meets. The user `payroll` may edit the DAGs that begin with that word."""

from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from airflow.sdk import DAG, task

import tests.e2e
from airflow_provider_kueue import KueueHook, KueueSparkDriverOperator
from airflow_provider_kueue.kueue.roles import Role
from sandbox.images import Images
from tests.e2e.jobs import job, shape
from tests.support import puppets
from tests.support.tasks import PuppetOperator


def stubborn(task_id):
    """Its pod ignores SIGTERM for longer than a trigger waits for it."""
    template = shape(
        "echo started; while :; do sleep 1; done", on_term="", terminationGracePeriodSeconds=45
    )
    return PuppetOperator(task_id=task_id, roles=[puppets.driver(template)], queue_name="main")


class ForTeam(PuppetOperator):
    """One CPU and one GiB, in a pod that takes long enough to stop for a page to show it."""

    def __init__(self, *, team, stops_in=0, **arguments):
        template = puppets.template(Images.tiny, on_term=f"sleep {stops_in}; exit 143")
        template["spec"]["containers"][0]["resources"]["requests"]["memory"] = "1Gi"
        super().__init__(roles=[puppets.driver(template)], queue_name="accounts", **arguments)
        self.team = team

    def _build_spec(self, context, **arguments):
        return replace(super()._build_spec(context, **arguments), labels={"team": self.team})


with DAG("many"):
    PuppetOperator.partial(
        task_id="part", roles=[puppets.driver(shape())], queue_name="full"
    ).expand(max_reruns=list(range(60)))

with DAG("payroll_run"):
    job("running")
    job("waiting", "queued")

with DAG("payroll_group"):
    member = Role(name="member", count=2, template=shape("true"), container="main")
    PuppetOperator(task_id="group", roles=[puppets.driver(shape()), member], queue_name="main")

with DAG("elsewhere"):
    job("far", kubernetes_conn_id="second")

with DAG("flaky"):
    job("job", retries=1, retry_delay=timedelta(0)) >> job("later")

with DAG("interrupted"):
    stubborn("marked_failed")
    stubborn("cleared")
    job("marked_success")

with DAG("lakehouse"):
    KueueSparkDriverOperator(
        task_id="aggregate",
        queue_name="main",
        image=Images.spark,
        application_code=Path(tests.e2e.__path__[0], "aggregate.py").read_text(),
        application_args=[10, 40],
        driver={"cores": "200m", "memory": "1g", "service_account": "spark-driver"},
        executor={"instances": 1, "cores": "200m", "memory": "6g"},
    )

with DAG("payroll_accounts", default_args={"owner": "=cmd|' /C calc'!A0 <b>Zoë"}):
    ForTeam(task_id="preempted", team="blue", stops_in=20)
    ForTeam(task_id="failed", team="blue")
    ForTeam(task_id="cancelled", team="green")
    ForTeam(task_id="marked", team="green")

with DAG("janitor"):

    @task
    def cancel_waiting():
        hook = KueueHook()
        first, *_ = hook.list_runs(dag_id="many", state="queued")
        hook.cancel(first, "not needed")
        return first["origin"]["map_index"]

    cancel_waiting()
