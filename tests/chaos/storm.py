"""`make chaos`: short jobs on the sandbox while everything around them is killed."""

import argparse
import asyncio
import random
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import httpx

from airflow_provider_kueue.state.policy import Policy
from sandbox import Sandbox
from tests.chaos.faults import Faults
from tests.chaos.tasks import Tasks
from tests.support import puppets
from tests.support.admin import Admin, holds
from tests.support.auditor import RUN
from tests.support.runs import in_background
from tests.support.tenant import Tenant, is_running
from tests.support.waiting import wait_for

QUOTA = 10
IN_FLIGHT = 8
OVERRUNS = "overruns"
"""In place of an exit code: the job passes its time limit, and is slow to stop."""
GRACE_SECONDS = 90
"""After the API server restarts, a kubelet can take two minutes to see that a pod is deleted. With
the default grace period its node would by then count as lost, and the pod's quota be returned."""


def pod_template(tenant, *script, **options):
    image = tenant.images.tiny
    return puppets.template(image, *script, terminationGracePeriodSeconds=GRACE_SECONDS, **options)


async def run_job(tasks, tenant, name, exit_code, cluster):
    """Stopped early, a driver exits 0, which only its missing last word tells from success."""
    script = f"sleep 3 & wait; printf done >/dev/termination-log; exit {exit_code}"
    driver, limit = pod_template(tenant, script, on_term="exit 0"), None
    if exit_code == OVERRUNS:
        driver, limit = pod_template(tenant, "sleep 900 & wait", on_term="sleep 3; exit 0"), 5
    roles = (puppets.driver(driver), puppets.workers(pod_template(tenant), 1))
    spec = puppets.run_spec(tenant.namespace, *roles, name=name)
    policy = Policy(max_reruns=1000, timeouts={"run": limit})
    await tasks.track(cluster, await tasks.submit(cluster, spec, policy))


def play_drivers(tenant, done):
    """Each running driver asks for two workers, though it has quota for one."""
    served = set()
    slow_to_stop = pod_template(tenant, on_term="sleep 1; exit 143")
    while not done.wait(0.5):
        with suppress(httpx.HTTPError, AssertionError):  # the API server or Kueue is down
            for pod in filter(is_running, tenant.pods("driver")):
                if (name := pod["metadata"]["name"]) not in served:
                    served.add(name)
                    for number in (1, 2):
                        puppets.spawn_under(tenant, pod, f"{name}-worker-{number}", slow_to_stop)


@dataclass
class Toll:
    faults: dict[str, int]
    reruns: int
    wrong_verdicts: list[str]
    duplicate_drivers: list[str]
    leaked_objects: list[str]
    leaked_quota: list[str]
    """Quota held at the end, and any moment at which pods ran beyond it."""

    @property
    def harm(self):
        return {name: value for name, value in vars(self).items() if isinstance(value, list)}


def run_storm(tenant, jobs, seed):
    luck = random.Random(seed)
    tenant.set_quota(cpu=QUOTA)
    exit_codes = {
        f"job-{number}": OVERRUNS if number % 8 == 1 else luck.choice([0, 0, 1, 42])
        for number in range(jobs)
    }
    tasks, done = Tasks(tenant), threading.Event()
    work = [partial(run_job, tasks, tenant, *each) for each in exit_codes.items()]
    faults = Faults(tenant, luck, tasks)
    drivers = in_background(lambda: play_drivers(tenant, done))
    try:
        asyncio.run(tasks.run_all(work, faults.inject_next, IN_FLIGHT))
    finally:
        done.set()
        faults.close()
        drivers.result()
    with suppress(AssertionError):  # what is still there then is counted below
        wait_for(lambda: not tenant.leftovers(), interval=1)
    last_words = _last_words(tenant)
    holding = [
        each
        for each in tenant.list("Workload", RUN)
        if holds(each, "QuotaReserved") and not holds(each, "Finished")
    ]
    return Toll(
        faults=dict(faults.injected),
        reruns=sum(report.result["attempts"] - 1 for report in tasks.reports.values()),
        wrong_verdicts=[
            f"{name} exits {exit_codes[name]}, but: {report.verdict}"
            for name, report in tasks.reports.items()
            if not _is_right(report.verdict, exit_codes[name], last_words, faults.deleted_pods)
        ],
        duplicate_drivers=sorted(tenant.auditor.runs_with_two_drivers()),
        leaked_objects=tenant.leftovers(),
        leaked_quota=[each["metadata"]["name"] for each in holding] + tenant.auditor.violations(),
    )


def _last_words(tenant):
    return {
        pod["metadata"]["name"]: status["state"]["terminated"].get("message")
        for pod in tenant.auditor.states("Pod")
        for status in pod["status"].get("containerStatuses", ())
        if "terminated" in status["state"]
    }


def _is_right(verdict, exit_code, last_words, deleted_pods):
    if verdict.reason == "PodDeleted":
        return verdict.pod in deleted_pods
    if exit_code == OVERRUNS:
        return verdict.reason == "MaximumExecutionTimeExceeded"
    # The auditor misses a pod that comes to its end and goes while the API server restarts.
    ran_to_its_end = last_words.get(verdict.pod, "done") == "done"
    return (
        ran_to_its_end and verdict.exit_code == exit_code and verdict.succeeded == (exit_code == 0)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    args, started = parser.parse_args(), time.monotonic()
    print(f"Running {args.jobs} jobs on quota for {QUOTA // 2} ...", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        tenant = Tenant(Admin(Sandbox.current()), Path(folder))
        try:
            toll = run_storm(tenant, args.jobs, args.seed)
        finally:
            tenant.close()
    print(
        f"{args.jobs} jobs ended in {time.monotonic() - started:.0f}s, after {toll.reruns} reruns"
    )
    print(f"faults injected: {sum(toll.faults.values())}")
    for name, count in sorted(toll.faults.items()):
        print(f"  {name}: {count}")
    for name, cases in toll.harm.items():
        print(f"{name.replace('_', ' ')}: {len(cases)}", *cases[:10], sep="\n  ")
    return 1 if any(toll.harm.values()) else 0


if __name__ == "__main__":
    sys.exit(main())
