"""One process that holds thousands of runs, and one that thousands pass through. A fake cluster."""

import time
from dataclasses import asdict
from functools import partial

from benchmarks.results import Figures, by_key, compare
from benchmarks.rig import jobs
from benchmarks.rig.fake_cluster import NAMESPACE, FakeCluster
from benchmarks.rig.site import Site
from benchmarks.rig.triggerer import Triggerer
from sandbox.waiting import wait_for

MIB = 2**20
_RUNNING = (50, 250, 500)
_RUNS_PER_RUNNING = 10
_EXECUTORS = 20
_EXECUTORS_OF_A_LARGE_RUN = 4000
_REPLACEMENT_INTERVAL = 0.04
_LONGEST_BATCH = 1.2
_EVENTS = 500
# Long enough for each event to be dealt with alone: a burst would share the work.
_EVENT_INTERVAL = 0.004
_FINISHED_RUNS = 10_000
_BATCH = 500


def measure(site: Site) -> Figures:
    points = [_hold(site, site.scaled(running), _EXECUTORS) for running in _RUNNING]
    return {"scale": points}


def measure_large_run(site: Site) -> Figures:
    """The same number of executors and of events, in one run and in runs of 20."""
    total = site.scaled(_EXECUTORS_OF_A_LARGE_RUN, least=_EXECUTORS)
    shapes = {"ours": (1, total), "peer": (total // _EXECUTORS, _EXECUTORS)}
    sides = {side: partial(_event_costs, site, *shape) for side, shape in shapes.items()}
    return {key: compare(it) for key, it in by_key(site.each_side("large", sides)).items()}


def _event_costs(site: Site, runs: int, executors: int) -> dict[str, list[float]]:
    """In milliseconds of CPU for each pod event."""
    names, folder = [jobs.job_name(number) for number in range(runs)], site.folder()
    with FakeCluster(folder) as cluster, Triggerer(cluster.kubeconfig, folder) as triggerer:

        def rested() -> float:
            wait_for("every pod to be ungated", lambda: not cluster.call("count_gated", names))
            time.sleep(_LONGEST_BATCH)
            return triggerer.settle().cpu_seconds

        def cost(method: str, count: int, interval: float, events_each: int) -> float:
            before = triggerer.usage().cpu_seconds
            cluster.call(method, names, count, interval)
            time.sleep(_LONGEST_BATCH)
            return (rested() - before) / (count * events_each) * 1000

        cluster.call("submit", names, executors)
        start_runs(triggerer, names)
        cluster.call("admit", names)
        wait_for("every run to be ready", lambda: cluster.call("count_ready") == runs)
        rested()
        events = site.scaled(_EVENTS, least=20)
        changes = {
            "pod_event": ("touch_executors", events, _EVENT_INTERVAL, 1),
            "pod_replacement": ("replace_executors", events // 2, _REPLACEMENT_INTERVAL, 5),
            "lone_pod_replacement": ("replace_executors", 1, 0, 5),
        }
        return {key: [cost(*change) for _ in range(3)] for key, change in changes.items()}


def start_runs(triggerer: Triggerer, names: list[str]) -> None:
    triggerer.start([jobs.our_trigger(NAMESPACE, name) for name in names])


def warm_up(cluster: FakeCluster, triggerer: Triggerer) -> None:
    """One job from start to end, so that what follows pays for no import."""
    cluster.call("submit", ["first"], 0)
    cluster.call("admit", ["first"], True)
    start_runs(triggerer, ["first"])
    triggerer.successes()
    cluster.call("remove", ["first"])
    triggerer.time_the_loop()


def _hold(site: Site, running: int, executors: int) -> Figures:
    """Pick up every run, have a tenth admitted in one instant, and bring up their executors."""
    names = [jobs.job_name(number) for number in range(running * _RUNS_PER_RUNNING)]
    folder, events = site.folder(), site.scaled(_EVENTS, least=100)
    with FakeCluster(folder) as cluster, Triggerer(cluster.kubeconfig, folder) as triggerer:
        warm_up(cluster, triggerer)
        cluster.call("submit", names, executors)
        empty = triggerer.usage()
        start_runs(triggerer, names)
        triggerer.settle()
        cluster.call("admit", names[:running])
        wait_for("every admitted run to be ready", lambda: cluster.call("count_ready") == running)
        full = triggerer.settle()
        cluster.call("touch_executors", names[:running], events, _EVENT_INTERVAL)
        touched = triggerer.settle()
    if touched.waiting != len(names):
        raise RuntimeError(f"only {touched.waiting} of {len(names)} triggers are left")
    return {
        "runs": len(names),
        "running": running,
        "executors": running * executors,
        "seconds": full.at - empty.at,
        "cpu_seconds": full.cpu_seconds - empty.cpu_seconds,
        "memory_mib": (full.memory_bytes - empty.memory_bytes) / MIB,
        **asdict(touched.blocks),
        "cpu_ms_per_pod_event": (touched.cpu_seconds - full.cpu_seconds) / events * 1000,
    }


def measure_churn(site: Site) -> Figures:
    """Memory after each batch of finished runs. One run stays queued, so the watches live on."""
    folder, batch, points = site.folder(), site.scaled(_BATCH), []
    with FakeCluster(folder) as cluster, Triggerer(cluster.kubeconfig, folder) as triggerer:
        warm_up(cluster, triggerer)
        cluster.call("submit", ["stays"], 0)
        start_runs(triggerer, ["stays"])
        for first in range(0, batch * (_FINISHED_RUNS // _BATCH), batch):
            names = [jobs.job_name(first + number) for number in range(batch)]
            cluster.call("submit", names, 0)
            start_runs(triggerer, names)
            cluster.call("admit", names, True)
            triggerer.successes(but=1)
            cluster.call("remove", names)
            usage = triggerer.usage()
            points.append({"finished": first + batch, "memory_mib": usage.memory_bytes / MIB})
    return {"churn": points, "churn_blocks": asdict(usage.blocks)}
