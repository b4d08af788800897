"""The real `helm`, on the chart in deploy/."""

import json
import os
import subprocess

import yaml

from sandbox.plain_manifests import CHART
from sandbox.tools import tool


def helm(*arguments, values=None, kubeconfig=os.devnull):
    """With `values`, the chart and they are added to the arguments."""
    chart = [] if values is None else [CHART, "--values=-"]
    return subprocess.run(
        [tool("helm"), *arguments, *chart, f"--kubeconfig={kubeconfig}"],
        input=json.dumps(values),
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )


def rendered(namespace="platform", release="airflow-kueue", **values):
    """The chart's objects, by kind and name. Of several teams' with one name, the last."""
    done = helm("template", release, f"--namespace={namespace}", values=values)
    assert done.returncode == 0, done.stderr
    return {
        (it["kind"], it["metadata"]["name"]): it for it in yaml.safe_load_all(done.stdout) if it
    }
