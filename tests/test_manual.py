"""The manual's examples work as they are printed, and the files that it names exist."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from airflow.sdk import DAG

from airflow_provider_kueue import KueueSparkDriverOperator, render_task
from sandbox.state import REPOSITORY

DOCS = REPOSITORY / "docs"
GUIDES = [
    page for page in DOCS.glob("guides/*.md") if page.stem != "backfills"
]  # It has no Python.
PAGES = [DOCS / "getting-started.md", DOCS / "operations/controller.md", *GUIDES]
# Code for inside a pod, a test file, and the operators that one migrates from.
NOT_OURS = ("# In the driver", "# tests/", "SparkKubernetesOperator", "SparkSubmitOperator")
QUEUES = {"analytics", "queue-of-the-cluster"}


def tasks_of(page, folder):
    text = page.read_text()
    shutil.copytree(REPOSITORY / "example_dags/jobs", folder / "jobs")
    for source, name in re.findall(r"(?s)```yaml\n(# (\S+)\n.*?)```", text):
        (folder / name).write_text(source)
    dags = []

    def new_dag(*args, **kwargs):
        dags.append(DAG(*args, **kwargs))
        dags[-1].fileloc = str(folder / "dag.py")
        return dags[-1]

    names = {"KueueSparkDriverOperator": KueueSparkDriverOperator, "DAG": new_dag}
    for number, source in enumerate(re.findall(r"(?s)```python\n(.*?)```", text)):
        if not source.startswith(NOT_OURS):
            file = folder / f"example_{number}.py"  # A step's function is read from its file.
            file.write_text(source.replace("from airflow.sdk import DAG\n", ""))
            with new_dag("guide"):
                exec(compile(file.read_text(), file, "exec"), names)
    return [task for dag in dags for task in dag.tasks]


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.stem)
def test_a_pages_examples_give_runs_without_warnings(page, tmp_path):
    given = {
        "connections": {"warehouse": {"password": "correct-horse"}},
        "xcoms": {"server.ready": {"address": "sc://server:15002", "token_secret": "token"}},
    }

    tasks = tasks_of(page, tmp_path)

    assert tasks
    for rendered in (render_task(task, **given) for task in tasks):
        workloads = [each for each in rendered.objects if each["kind"] == "Workload"]
        assert {each["spec"]["queueName"] for each in workloads} <= QUEUES
        assert rendered.warnings == []
        assert "correct-horse" not in json.dumps(rendered.objects)


def test_the_guides_pytest_fails_exactly_the_tasks_that_cannot_run(tmp_path):
    guide = (DOCS / "guides/testing.md").read_text()
    (tmp_path / "test_dags.py").write_text(re.search(r"(?s)(# tests/test_dags.*?)```", guide)[1])
    shutil.copytree(REPOSITORY / "example_dags/jobs", tmp_path / "dags/jobs")
    shutil.copy(REPOSITORY / "example_dags/.airflowignore", tmp_path / "dags")
    example = (REPOSITORY / "example_dags/spark_package.py").read_text()
    (tmp_path / "dags/good.py").write_text(example)
    broken = example.replace("spark_package", "broken").replace("rates.csv", "absent.csv")
    (tmp_path / "dags/broken.py").write_text(broken)
    no_database = {"AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{tmp_path}/absent/airflow.db"}

    done = subprocess.run(
        [sys.executable, "-m", "pytest", "test_dags.py"],
        cwd=tmp_path,
        env=os.environ | no_database,
        capture_output=True,
        text=True,
    )

    assert "1 failed, 2 passed" in done.stdout, done.stdout + done.stderr
    assert "FAILED test_dags.py::test_a_task_can_run[broken.rollup]" in done.stdout


def test_the_source_files_that_the_manual_names_exist():
    text = "\n".join(page.read_text() for page in DOCS.rglob("*.md"))
    roots = (REPOSITORY, REPOSITORY / "airflow_provider_kueue")
    folders = "|".join(it.name for root in roots for it in root.iterdir() if it.is_dir())

    named = set(re.findall(rf"`((?:{folders})/[\w/.]*)`", text)) - {"jobs/rollup.py"}

    assert len(named) > 40
    assert [name for name in named if not any((root / name).exists() for root in roots)] == []
