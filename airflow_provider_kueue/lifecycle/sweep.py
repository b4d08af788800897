"""Finishes abandoned runs, and deletes old ones. It goes by the cluster alone, not by Airflow."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from airflow_provider_kueue.kube.errors import ClusterError, ConflictError, NotFoundError
from airflow_provider_kueue.kube.names import label_value
from airflow_provider_kueue.kube.objects import duration
from airflow_provider_kueue.kube.pacing import retry
from airflow_provider_kueue.kube.pods import Pod
from airflow_provider_kueue.kueue import well_known
from airflow_provider_kueue.lifecycle.cancel import cancel_run, delete_run
from airflow_provider_kueue.lifecycle.cluster import Cluster
from airflow_provider_kueue.reconcile.actions import DeletePod, Write, WriteRecord
from airflow_provider_kueue.reconcile.decide import decide, due_verdict
from airflow_provider_kueue.reconcile.due import due_steps
from airflow_provider_kueue.reconcile.view import View
from airflow_provider_kueue.state.formats import UnreadableError
from airflow_provider_kueue.state.record import Verdict
from airflow_provider_kueue.state.run import RunWorkload

_TIMEOUT = 120


@dataclass(frozen=True)
class Ages:
    finished: timedelta = timedelta(days=1)
    """How long a finished run stays, for its task to collect the verdict and for debugging."""
    abandoned: timedelta = timedelta(hours=1)
    """How long a run may wait for a runner to act, or a pod may be without a Workload."""


@dataclass(frozen=True)
class SweepAction:
    verb: Literal["remove", "finish"]
    """The sweep operator returns this word in an XCom, so it stays `remove` rather than `delete`.
    To finish a run is to record its verdict, stop its pods and give its quota back."""
    subject: RunWorkload | Pod
    why: str
    first: Write | None = None
    """A guarded write that the rest depends on. If it fails, a runner has the run after all."""

    def __str__(self) -> str:
        kind = "pod" if isinstance(self.subject, Pod) else "Workload"
        return f"{self.verb} {kind} {self.subject.name}: {self.why}"


@dataclass(frozen=True)
class Sweep:
    done: list[SweepAction]
    """Or, in a dry run, what would be done."""
    failures: list[str]


async def sweep(
    cluster: Cluster, namespace: str, ages: Ages, *, dry_run: bool, installation: str | None = None
) -> Sweep:
    """Each run is dealt with on its own, so that one which always fails holds up no other.

    Given an Airflow `installation`, it leaves the runs of other installations alone.
    """
    # In this order, a pod that the Workloads name and the second list lacks has really gone.
    workloads = await retry(lambda: cluster.workloads(namespace, well_known.RUN), _TIMEOUT)
    pods = await retry(lambda: cluster.pods(namespace, well_known.RUN), _TIMEOUT)
    if installation is not None:
        ours = (None, label_value(installation))
        # Executors and growth Workloads don't carry the label, so go by the run.
        items: list[RunWorkload | Pod] = [*workloads, *pods]
        others = {it.run for it in items if it.labels.get(well_known.INSTALLATION) not in ours}
        workloads = [each for each in workloads if each.run not in others]
        pods = [each for each in pods if each.run not in others]
    result = Sweep([], [])
    actions = list(find_actions(workloads, pods, ages, time.time(), result.failures.append))
    if dry_run:
        return Sweep(actions, result.failures)
    steps = (_apply(cluster, namespace, action) for action in actions)
    outcomes = await asyncio.gather(*steps, return_exceptions=True)
    for action, outcome in zip(actions, outcomes, strict=True):
        if isinstance(outcome, BaseException):
            result.failures.append(f"could not {action}: {_cause(outcome)}")
        elif outcome:
            result.done.append(action)
    return result


def find_actions(
    workloads: Iterable[RunWorkload],
    pods: Iterable[Pod],
    ages: Ages,
    now: float,
    on_failure: Callable[[str], None] | None = None,
) -> Iterator[SweepAction]:
    pods_of, workloads_of = defaultdict(list), defaultdict(list)
    for pod in pods:
        pods_of[pod.run].append(pod)
    for workload in workloads:
        workloads_of[workload.run].append(workload)
    for run, group in workloads_of.items():
        for root in (workload for workload in group if workload.name == run):
            try:
                view = View.of(root, group, pods_of[run])
                if action := _action_for(view, root, ages, now):
                    yield action
            except UnreadableError:
                pass  # It is not ours, or belongs to a later release.
            except Exception as error:
                if on_failure is None:
                    raise
                on_failure(f"could not examine Workload {run}: {_cause(error)}")
    for run in sorted(pods_of.keys() - workloads_of.keys()):
        for pod in pods_of[run]:
            ours = well_known.ROLE in pod.labels or well_known.GATE in pod.gates
            if (
                ours
                and pod.deleted_by is None
                and now - pod.created_at >= ages.abandoned.total_seconds()
            ):
                yield SweepAction("remove", pod, "its run has no Workload", DeletePod(pod))


def _action_for(view: View, root: RunWorkload, ages: Ages, now: float) -> SweepAction | None:
    record = root.record
    if record.verdict and root.holding("Finished"):
        age = now - record.verdict.at
        if age >= ages.finished.total_seconds():
            return SweepAction("remove", root, f"it finished {duration(age)} ago")
        # Finished is no proof: growth is given back beside it, and someone else may have set it.
        if decide(view, now).over:
            return None
    if record.verdict:
        return SweepAction("finish", root, f"it has ended ({record.verdict.reason})")
    if (write := due_verdict(view, now)) and write.record.verdict:
        return SweepAction("finish", root, f"it has ended ({write.record.verdict.reason})", write)
    since, what = min(due_steps(view, root, now), default=(math.inf, ""))
    if now - since < ages.abandoned.total_seconds():
        return None
    why = f"{what} {duration(now - since)} ago, and no one has acted on that"
    verdict = Verdict(
        fault="infrastructure", reason="Abandoned", message=f"The run was swept: {why}", at=now
    )
    return SweepAction(
        "finish", root, why, WriteRecord(root, record.model_copy(update={"verdict": verdict}))
    )


def _cause(error: BaseException) -> str:
    return str(error) if isinstance(error, ClusterError) else repr(error)


async def _apply(cluster: Cluster, namespace: str, action: SweepAction) -> bool:
    if first := action.first:
        try:
            await retry(lambda: cluster.api.send(first.request(namespace)), _TIMEOUT)
        except (ConflictError, NotFoundError):
            return False
    if isinstance(action.subject, Pod):
        return True
    if action.verb == "finish":
        await cancel_run(cluster, action.subject.ref, action.why)
    else:
        await delete_run(cluster, action.subject.ref)
    return True
