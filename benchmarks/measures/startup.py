"""What a task pays before its work: to import the operator, submit, upload, and start Spark."""

import json
import os
import resource
import subprocess
import sys
from collections.abc import Callable, Mapping
from functools import partial

from benchmarks.results import Figures, compare
from benchmarks.rig import jobs
from benchmarks.rig.site import Site
from benchmarks.rig.triggerer import connection_env
from sandbox.s3 import BUCKET, s3_server
from tests.support.tenant import Tenant

_ROUNDS = 3
_JAR_MEGABYTES = 500
_STEPS = 5
_JOB = json.dumps(jobs.spark_arguments())
_POD = json.dumps({"image": "any"})
_OPERATORS = {
    "ours": ("airflow_provider_kueue", "KueueSparkDriverOperator", _JOB),
    "peer": ("airflow.providers.cncf.kubernetes.operators.pod", "KubernetesPodOperator", _POD),
}


def measure_import(site: Site) -> Figures:
    env = {"AIRFLOW_HOME": str(site.folder())}
    sides = {side: partial(_probe, env, "dag_import", *name) for side, name in _OPERATORS.items()}
    return {"dag_import": _compared(site, "import", sides)}


def measure_submission(site: Site) -> Figures:
    tenant = site.tenant()
    env = connection_env(tenant.kubeconfig, site.folder())
    sides = {
        "ours": partial(_probe, env, "submit", _JOB),
        "peer": partial(_spark_submit, site, tenant),
    }
    figures = _compared(site, "submit", sides)
    made = len(tenant.list("Pod", "spark-role=driver"))
    if made < len(sides.keys() & figures) * (site.scaled(_ROUNDS) + 1):
        raise RuntimeError(f"the submissions made only {made} drivers")
    return {"submit_cpu": figures}


def measure_upload(site: Site) -> Figures:
    """The small jar shows how much of the memory goes to importing the storage's libraries."""
    tenant, folder = site.tenant(), site.folder()
    env = connection_env(tenant.kubeconfig, folder)
    with s3_server(site.sandbox, site.folder()) as s3:
        env |= {
            "AIRFLOW_CONN_LAKE": json.dumps(s3.connection()),
            "AIRFLOW__KUEUE__UPLOAD_URL": f"s3a://lake@{BUCKET}/uploads",
        }
        peaks = {"no_jar": _probe(env, "upload", _JOB)}
        for name, megabytes in {"small": 2, "large": site.scaled(_JAR_MEGABYTES, 2)}.items():
            with (jar := folder / f"{name}.jar").open("wb") as file:
                file.writelines(os.urandom(10**6) for _ in range(megabytes))
            job = jobs.spark_arguments() | {"dependencies": {"jars": [str(jar)]}}
            peaks[f"{name}_jar"] = _probe(env, "upload", json.dumps(job))
        if len(uploaded := s3.file_system().find(f"{BUCKET}/uploads")) != 2:
            raise RuntimeError(f"the tasks uploaded {uploaded}")
    return {"upload_memory": peaks | {"ratio": peaks["large_jar"] / peaks["no_jar"]}}


def measure_step(site: Site) -> Figures:
    """The first step on each side only warms it up."""
    env = connection_env(site.tenant().kubeconfig, site.folder())
    job = {name: it for name, it in jobs.spark_arguments().items() if name != "application"}
    arguments = json.dumps(job), str(site.scaled(_STEPS) + 1)
    output = _run([sys.executable, "-m", "benchmarks.probes.step", *arguments], env, timeout=900)
    seconds = json.loads(output.splitlines()[-1])
    figures = compare({side: each[1:] for side, each in seconds.items()})
    return {"session_step": figures, "session_step_seconds": seconds}


def _compared(site: Site, name: str, sides: Mapping[str, Callable[[], float]]) -> Figures:
    """The first round only compiles bytecode and warms the page cache."""
    site.each_side(name, sides)
    return compare(site.rounds(name, site.scaled(_ROUNDS), sides))


def _probe(env: Mapping[str, str], name: str, *arguments: str) -> float:
    output = _run([sys.executable, "-m", f"benchmarks.probes.{name}", *arguments], env)
    return float(output.splitlines()[-1])


def _spark_submit(site: Site, tenant: Tenant) -> float:
    """The CPU seconds that it takes to create the same job's driver, and leave."""
    job, sandbox = jobs.spark_arguments(), site.sandbox
    settings = {
        "namespace": tenant.namespace,
        "container.image": job["image"],
        "authenticate.driver.serviceAccountName": job["driver"]["service_account"],
        "node.selector.no-such": "node",
        "submission.waitAppCompletion": "false",
    }
    command = [
        str(sandbox.spark_home() / "bin/spark-submit"),
        *("--master", f"k8s://{sandbox.server}", "--deploy-mode", "cluster"),
        *(f"--conf=spark.kubernetes.{key}={value}" for key, value in settings.items()),
        job["application"],
    ]
    env = {
        "JAVA_HOME": str(sandbox.java_home),
        "SPARK_HOME": str(sandbox.spark_home()),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "KUBECONFIG": str(sandbox.kubeconfig),
    }
    before = _children_cpu()
    _run(command, env)
    return _children_cpu() - before


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _run(command: list[str], env: Mapping[str, str], timeout: float = 180) -> str:
    env = {**os.environ, **env}
    done = subprocess.run(
        command, env=env, capture_output=True, text=True, timeout=timeout, check=False
    )
    if done.returncode:
        raise RuntimeError(f"{' '.join(command)} failed:\n{done.stderr[-3000:]}")
    return done.stdout
