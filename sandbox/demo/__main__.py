"""Runs example_dags/spark_contention.py under a real Airflow, on quota for one of its three jobs.

By default on the sandbox, which is started if need be. For a cluster of your own that has Kueue:

    make demo DEMO_KUBECONFIG=~/.kube/config DEMO_IMAGE=apache/spark:4.0.1
"""

import json
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from sandbox import Sandbox, SandboxError, lifecycle
from sandbox.airflow import Airflow
from sandbox.demo import story
from sandbox.demo.tenancy import QUEUE, QUOTA, tenancy
from sandbox.progress import say, step
from sandbox.state import REPOSITORY, State

DAG_ID = "spark_contention"


@contextmanager
def chosen_cluster() -> Iterator[tuple[Path, str]]:
    """An admin's kubeconfig and a Spark image. KUBECONFIG has no say: it may be production."""
    kubeconfig, image = os.environ.get("DEMO_KUBECONFIG"), os.environ.get("DEMO_IMAGE")
    if kubeconfig and image:
        yield Path(kubeconfig).expanduser(), image
        return
    if kubeconfig or image:
        raise SandboxError(
            "for a cluster of your own, set both DEMO_KUBECONFIG and DEMO_IMAGE (an image with "
            "PySpark, such as apache/spark:4.0.1); for the sandbox, set neither"
        )
    lifecycle.up(State.from_environment())
    sandbox = Sandbox.current()
    try:
        yield sandbox.kubeconfig, sandbox.images.spark
    finally:
        say("the cluster is still running; stop it with `make down`")


def demonstrate() -> bool:
    """Returns whether every job succeeded."""
    with ExitStack() as stack:
        kubeconfig, image = stack.enter_context(chosen_cluster())
        scratch = Path(stack.enter_context(TemporaryDirectory(prefix="kueue-demo-")))
        tenant = stack.enter_context(tenancy(kubeconfig, scratch))
        quota = f"{QUOTA['cpu']} cpu and {QUOTA['memory']}"
        say(f"queue {QUEUE} in namespace {tenant.namespace} has {quota}: enough for one job")
        with step("starting Airflow"):
            airflow = stack.enter_context(
                Airflow(scratch / "airflow", REPOSITORY / "example_dags" / f"{DAG_ID}.py")
            )
            credentials = json.dumps(tenant.kubeconfig)
            airflow.api.add_kubernetes_connection("kubernetes_default", kube_config=credentials)
            run = airflow.api.trigger(DAG_ID, {"image": image, "queue": QUEUE})
        print(
            f"\nThree jobs are on their way. Watch here, or at {airflow.url}/dags/{DAG_ID}\n",
            flush=True,
        )
        tasks = story.follow(run)
        print()
        for name, task in sorted(tasks.items()):
            print(f"{name:<12} {task.state}: {story.result_of(run, name) or 'no result'}")
        print(flush=True)
        return all(task.state == "success" for task in tasks.values())


def main() -> int:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        return 0 if demonstrate() else 1
    except (SandboxError, PermissionError) as error:
        say(str(error))
        return 1
    except KeyboardInterrupt:
        say("interrupted")
        return 130


if __name__ == "__main__":
    sys.exit(main())
