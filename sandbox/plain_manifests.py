"""Generates the plain manifests in deploy/ from the Helm chart."""

import re
import textwrap

from sandbox.commands import run
from sandbox.state import REPOSITORY
from sandbox.tools import tool

DEPLOY = REPOSITORY / "deploy"
CHART = DEPLOY / "chart"

HEADINGS = {
    "rbac.yaml": "The least that Airflow and a Spark driver need, for jobs in the namespace "
    "`spark`. Airflow is taken to run as the service account `airflow` there. If it runs as "
    "another account or user, change the subjects of the two `airflow-kueue` bindings.",
    "queues.yaml": "A sample: one queue, `analytics`, for the namespace `spark`, and two "
    "priorities.",
    "viewer.yaml": "Read-only access to the runs in the namespace `spark`: enough for the pages in "
    "Airflow's UI, and for `airflow-kueue list` and `describe`. Apply it after rbac.yaml, and "
    "change the subjects of both bindings to the account of Airflow's API server.",
    "actions.yaml": "Optional: the buttons on the pages in Airflow's UI, for the runs in the "
    "namespace `spark`. Apply it after viewer.yaml. Change the subjects of both bindings to the "
    "account with which Airflow's API server reaches the cluster.",
    "controller.yaml": "Optional. It manages the runs in the namespace `spark` while Airflow is "
    "down or a run has no sensor, and serves metrics. Apply rbac.yaml first: the controller uses "
    "its roles. Build the image from deploy/Dockerfile.",
    "sweep.yaml": "Optional. It deletes what finished and abandoned runs have left in the "
    "namespace `spark`. Apply rbac.yaml first: the sweep uses its roles. Build the image from "
    "deploy/Dockerfile.",
}


def generate(file_name: str) -> str:
    rendered = run(
        *(tool("helm"), "template", "airflow-kueue", CHART, "--namespace=spark"),
        *(f"--values={DEPLOY / 'plain-values.yaml'}", f"--show-only=templates/{file_name}"),
    )
    documents = re.split(r"^---\n# Source: .*\n", rendered, flags=re.MULTILINE)
    heading = [*textwrap.wrap(HEADINGS[file_name], 98), "`make manifests` generates this file."]
    comment = "".join(f"# {line}\n" for line in heading)
    return comment + "---\n".join(f"{each.strip()}\n" for each in documents if each.strip())


if __name__ == "__main__":
    for name in HEADINGS:
        (DEPLOY / name).write_text(generate(name))
