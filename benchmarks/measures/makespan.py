"""Real Spark jobs through a queue with quota for one, against the same pods with no queue."""

import json
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import Self

from airflow_provider_kueue.jobs.spark.driver_files import TEMPLATE_FILE
from airflow_provider_kueue.kube.objects import Json
from airflow_provider_kueue.kueue import well_known
from airflow_provider_kueue.kueue.roles import RunSpec
from airflow_provider_kueue.reconcile import manifests
from benchmarks.results import Figures, compare
from benchmarks.rig import jobs
from benchmarks.rig.observer import Observer
from benchmarks.rig.site import Site
from benchmarks.rig.triggerer import Triggerer
from tests.support.tenant import Tenant

_JOBS = 6
_ROUNDS = 3


@dataclass(frozen=True)
class Round:
    """In seconds. Spark's own time varies by more than a queue adds, so it is told apart."""

    makespan: float
    without_a_driver: float
    """While no driver is on a node."""
    executors_pending: float
    """From each executor's creation until it is on a node."""

    @classmethod
    def of(cls, observer: Observer, specs: Sequence[RunSpec], makespan: float) -> Self:
        names = [spec.name for spec in specs]
        with_a_driver = sum(observer.between("scheduled", "exited", name) for name in names)
        # A job's second pod is its executor.
        pending = sum(observer.between("created", "scheduled", name, count=2) for name in names)
        return cls(makespan, makespan - with_a_driver, pending)


def measure(site: Site) -> Figures:
    count = site.scaled(_JOBS)
    _back_to_back(site.tenant(), 1)  # Or whichever side went first would warm the page cache.
    handovers: list[float] = []
    sides = {
        "ours": lambda: _queued(site, count, handovers),
        "peer": lambda: _back_to_back(site.tenant(), count),
        "queued, peer": lambda: _under_pod_integration(site.tenant(), count),
    }
    rounds = site.rounds("makespan", site.scaled(_ROUNDS), sides)
    seconds = {side: [it.makespan for it in each] for side, each in rounds.items()}
    ours = {"ours": seconds["ours"]}
    return {
        "makespan": compare(ours | {"peer": seconds["peer"]}),
        "makespan_queued": compare(ours | {"peer": seconds["queued, peer"]}),
        "makespan_rounds": {side: list(map(asdict, each)) for side, each in rounds.items()},
        "makespan_handovers": handovers,
    }


def _queued(site: Site, count: int, handovers: list[float]) -> Round:
    """From the first submission until the last trigger has fired.

    `handovers` gets Kueue's share of that: from each Workload's finish until it admits the next.
    """
    tenant = site.tenant()
    tenant.set_quota(cpu=2)
    with Triggerer(tenant.kubeconfig, site.folder()) as triggerer, Observer(tenant) as observer:
        started = time.monotonic()
        specs = [jobs.spark_job(tenant.namespace, number) for number in range(count)]
        triggerer.start(jobs.ours(tenant, specs))
        took = max(triggerer.successes().values()) - started
        turns = pairwise(observer.nth("admitted", turn) for turn in range(count))
        handovers += [observer.when("admitted", b) - observer.when("finished", a) for a, b in turns]
        return Round.of(observer, specs, took)


def _under_pod_integration(tenant: Tenant, count: int) -> Round:
    """Until the last driver exits. Only the drivers are queued, as Kueue can't count executors."""
    tenant.set_quota(cpu=1)
    with Observer(tenant) as observer:
        started = time.monotonic()
        specs = [jobs.spark_job(tenant.namespace, number) for number in range(count)]
        for config, driver in map(_unqueued, specs):
            driver["metadata"]["labels"][well_known.QUEUE_NAME] = tenant.queue
            jobs.create(tenant, [config])
            jobs.create(tenant, [driver])
        ended = max(observer.when("exited", spec.name) for spec in specs)
        _check_drivers(tenant)
        return Round.of(observer, specs, ended - started)


def _back_to_back(tenant: Tenant, count: int) -> Round:
    """Each driver is created the moment that the one before exits: no spark-submit, no polling."""
    with Observer(tenant) as observer:
        started = time.monotonic()
        specs = [jobs.spark_job(tenant.namespace, number) for number in range(count)]
        for spec in specs:
            for item in _unqueued(spec):
                jobs.create(tenant, [item])
            ended = observer.when("exited", spec.name)
        _check_drivers(tenant)
        return Round.of(observer, specs, ended - started)


def _check_drivers(tenant: Tenant) -> None:
    for pod in tenant.list("Pod", "spark-role=driver"):
        if pod["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"]:
            raise RuntimeError(f"{pod['metadata']['name']} failed: {pod['status']}")


def _unqueued(spec: RunSpec) -> list[Json]:
    [config], [driver] = manifests.attachments(spec, None), jobs.plain_pods(spec)
    executor = json.loads(config["data"][TEMPLATE_FILE])
    del executor["spec"]["schedulingGates"]
    executor["metadata"]["labels"] = {}
    config["data"] = config["data"] | {TEMPLATE_FILE: json.dumps(executor)}
    # What the driver would otherwise be given as it is ungated.
    driver["metadata"]["labels"][spec.id_label] = f"spark-{spec.name}"
    driver["metadata"]["annotations"][well_known.ATTEMPT] = "1"
    return [config, driver]
