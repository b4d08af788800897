"""`make soak`: a day's runs under faults, on a real API server and Kueue with simulated nodes."""

import argparse
import asyncio
import json
import random
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import psutil

from airflow_provider_kueue.kube.credentials import ClusterConfig
from airflow_provider_kueue.lifecycle.cluster import ClusterCall
from sandbox import Sandbox
from sandbox.airflow import Airflow
from sandbox.state import REPOSITORY
from tests.soak.dags import soak
from tests.soak.faults import SoakFaults
from tests.soak.jobs import KINDS, SHARED, AirflowRuns, DirectRuns
from tests.soak.nodes import Nodes
from tests.support.admin import Admin, holds
from tests.support.auditor import RUN, Auditor
from tests.support.commands import Command, invoke
from tests.support.tenant import Tenant
from tests.support.waiting import wait_for

QUOTA = 40
IN_FLIGHT = 32
RUNS_PER_FAULT = 10
RUNS_PER_DAG_RUN = 100
LONGEST_RUN = 1800
"""In seconds. A run that never ends must fail the soak, and not keep it waiting."""
HARMS = (
    "wrong verdicts",
    "duplicate jobs",
    "pods outside quota",
    "leaked objects",
    "leaked quota",
    "errors",
)
MOST_GROWTH = 1.1
"""Of the controller's memory, from the end of the first part to that of the last."""


class Soak:
    def __init__(self, stack, folder, seed):
        self._luck, sandbox = random.Random(seed), Sandbox.current()
        self.tenant = tenant = Tenant(Admin(sandbox), folder)
        stack.callback(tenant.close)
        day = {"token": tenant.token(seconds=24 * 3600)}
        tenant.kubeconfig.write_text(json.dumps(tenant.kubeconfig_for(day)))
        tenant.set_quota(cpu=QUOTA, memory="1Ti")
        tenant.change_queue(cohortName=tenant.namespace)
        tenant.create_queue("other", cpu=QUOTA // 4, memory="1Ti", cohortName=tenant.namespace)
        self._nodes = Nodes(tenant)
        self._kubelets = ClusterCall(
            ClusterConfig(kubeconfig_path=str(sandbox.kubeconfig)), self._nodes.play
        )
        stack.callback(self._kubelets.cancel)
        self._airflow = stack.enter_context(_airflow(folder))
        self._airflow.api.add_kubernetes_connection(
            "kubernetes_default", kube_config_path=str(tenant.kubeconfig)
        )
        self._airflow.api.wait_for_dag("soak")
        self._witness = stack.enter_context(Command("controller", tenant.kubeconfig, quiet=True))
        self.faults = SoakFaults(tenant, self._luck, self._airflow, self._witness)
        stack.callback(self.faults.close)
        self.counts, self.harm, self.memory = Counter(), {it: [] for it in HARMS}, []

    def run_part(self, size):
        """Each part ends with nothing left, so that the auditor can start afresh."""
        direct, scheduled = DirectRuns(self.tenant), AirflowRuns(self._airflow)
        self.faults.aim_at(direct)
        first, started = self.counts["direct runs"], iter(range(size))
        kinds = self._luck.choices(list(KINDS), [1 if it in SHARED else 3 for it in KINDS], k=size)
        names = (
            f"run-{'shared' if it in SHARED else 'job'}-{first + n}" for n, it in enumerate(kinds)
        )

        def after_start():
            number = next(started)
            if number % RUNS_PER_DAG_RUN == 0:
                scheduled.trigger()
            if number % RUNS_PER_FAULT == 0:
                with self._noting_errors():
                    self.faults.inject_next()
            if number == size - 1:
                with self._noting_errors():
                    self.faults.calm()

        async def run(name, kind, cluster):
            with self._noting_errors():
                await asyncio.wait_for(direct.run(cluster, name, kind), LONGEST_RUN)

        jobs = [partial(run, *each) for each in zip(names, kinds, strict=True)]
        asyncio.run(direct.run_all(jobs, after_start, IN_FLIGHT))
        wait_for(scheduled.have_ended, timeout=LONGEST_RUN, interval=3)
        self._judge(direct, scheduled)
        self.memory.append(psutil.Process(self._witness.process.pid).memory_info().rss / 2**20)
        self.tenant.auditor.close()
        self.tenant.auditor = Auditor(self.tenant.admin, self.tenant.namespace)

    def totals(self):
        """They are printed after each part, so that a soak which is cut short keeps its figures."""
        yield _listed(self.counts)
        yield f"faults: {_listed(self.faults.injected)}"
        yield f"the controller's MiB after each part: {[round(it, 1) for it in self.memory]}"
        yield _listed({name: len(cases) for name, cases in self.harm.items()})
        for name, cases in self.harm.items():
            yield from (f"{name}: {case[:2000]}" for case in cases[-5:])

    @contextmanager
    def _noting_errors(self):
        """An error fails the soak, but only at its end, so that it hides no other harm."""
        try:
            yield
        except Exception:
            self.harm["errors"].append(traceback.format_exc(limit=-5))

    def _judge(self, direct, scheduled):
        tenant, harm = self.tenant, self.harm
        with suppress(AssertionError):  # What is still there then is counted below.
            wait_for(lambda: not tenant.leftovers(), interval=1)
        for workload in tenant.list("Workload", RUN):
            if holds(workload, "QuotaReserved") and not holds(workload, "Finished"):
                harm["leaked quota"].append(workload["metadata"]["name"])
        self._sweep_after_killed_workers()
        count, wrong, duplicates = scheduled.judge(tenant, self._nodes, self.faults)
        harm["wrong verdicts"] += [*direct.wrong_verdicts(self._nodes, self.faults), *wrong]
        harm["duplicate jobs"] += [*tenant.auditor.runs_with_two_drivers(), *duplicates]
        harm["pods outside quota"] += tenant.auditor.violations()
        harm["leaked objects"] += tenant.leftovers()
        self.counts.update({"direct runs": direct.submitted, "runs under Airflow": count})
        self.counts["reruns"] += sum(it.result["attempts"] - 1 for it in direct.reports.values())
        self._nodes.ran_to_its_end.clear()

    def _sweep_after_killed_workers(self):
        """A worker that dies just after its task has ended leaves a finished run, by design."""
        left = self.tenant.list("Workload", RUN)
        if left and all(it["metadata"]["labels"].get("airflow-kueue/dag-id") for it in left):
            self.counts["finished runs left for the sweep"] += len(left)
            invoke("sweep", self.tenant.kubeconfig, "--finished-for", "0s")
            with suppress(AssertionError):
                wait_for(lambda: not self.tenant.leftovers(), interval=1)


def _listed(counts):
    return ", ".join(f"{name} {count}" for name, count in sorted(counts.items()))


def _airflow(folder):
    config = {
        "core.parallelism": 4,
        "scheduler.scheduler_idle_sleep_time": 1,
        "scheduler.task_instance_heartbeat_timeout": 60,
        "scheduler.orphaned_tasks_check_interval": 15,
        "triggerer.triggerer_health_check_threshold": 15,
    }
    env = {"PYTHONPATH": str(REPOSITORY)}
    return Airflow(
        folder / "airflow", Path(soak.__file__).parent, config=config, env=env, deployed=True
    )


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
    parser.add_argument("--runs", type=int, default=10_000, help="besides those under Airflow")
    parser.add_argument("--parts", type=int, default=10)
    parser.add_argument("--seed", type=int, default=1)
    args, started = parser.parse_args(), time.monotonic()
    if args.parts < 2:
        parser.error("--parts: it takes two to compare the controller's memory")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that Airflow is stopped too.
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="soak-")))
        run = Soak(stack, folder, args.seed)
        for part in range(1, args.parts + 1):
            run.run_part(args.runs // args.parts)
            print(f"part {part}, {time.monotonic() - started:.0f} s", *run.totals(), sep="\n  ")
            sys.stdout.flush()
    return int(any(run.harm.values()) or run.memory[-1] > MOST_GROWTH * run.memory[0])


if __name__ == "__main__":
    sys.exit(main())
