"""What a person can do to a run. The command line, the hook and the pages all call `act`.

An action is one write to the Workload, which also adds it to the run's history. Whichever runner
has the run does the rest, and logs it.
"""

import json
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from airflow_provider_kueue.kube.errors import ConflictError, NotFoundError, UnavailableError
from airflow_provider_kueue.kube.names import is_dns_subdomain
from airflow_provider_kueue.kube.objects import Json, Request
from airflow_provider_kueue.kube.pacing import retry
from airflow_provider_kueue.kueue import fit, well_known
from airflow_provider_kueue.kueue.pending import waiting_reason
from airflow_provider_kueue.kueue.pod_sets import Priority
from airflow_provider_kueue.kueue.roles import SpecError
from airflow_provider_kueue.lifecycle import preflight, reads
from airflow_provider_kueue.lifecycle.cancel import finish_run, silent_runner
from airflow_provider_kueue.lifecycle.cluster import Cluster
from airflow_provider_kueue.reconcile.actions import WriteRecord
from airflow_provider_kueue.reconcile.decide import finishing_write
from airflow_provider_kueue.reconcile.view import View
from airflow_provider_kueue.state.record import CANCELLED_BY_USER, Verdict
from airflow_provider_kueue.state.report import Report, Summary
from airflow_provider_kueue.state.run import RunRef, RunWorkload

ActionName = Literal["cancel", "suspend", "resume", "priority", "move"]

_TIMEOUT = 20


class RestartNotAllowedError(SpecError):
    """The action would stop a running job, and the caller has not agreed to that."""


@dataclass(frozen=True)
class Action:
    name: ActionName
    user: str
    how: str
    """Such as `in Airflow's UI`."""
    argument: str = ""
    """The priority class, the queue, or why the run is cancelled or suspended."""
    may_restart: bool = False

    def told(self, what: str, why: str = "") -> str:
        return ": ".join(filter(None, [f"{what} by {self.user} {self.how}", why]))


def possible_actions(run: Summary) -> list[ActionName]:
    if run.reason or run.is_over:
        return []
    first: ActionName = "resume" if run.state == "suspended" else "suspend"
    if run.is_waiting and not run.holds_quota:
        return [first, "priority", "move", "cancel"]
    return [first, "priority", "cancel"]


def suspension_warning(workload: RunWorkload) -> str:
    """What a suspension would cost. Empty if the job is not running."""
    if not workload.record.admission or workload.record.evicting or workload.has_ended:
        return ""
    if workload.plan.policy.on_eviction == "fail":
        return (
            f"{workload.name} is running. Suspending it fails it, as its on_eviction is 'fail'. "
            "If its task has retries, the job is then submitted again"
        )
    return (
        f"{workload.name} is running. Suspending it stops its pods, and once it is resumed the job "
        "starts again from the beginning"
    )


async def act(cluster: Cluster, ref: RunRef, action: Action) -> str:
    """Returns what was done. Raises SpecError, with nothing changed, if the action can't be."""

    async def attempt() -> str:
        if (workload := await cluster.run(ref)) is None:
            raise SpecError(f"namespace {ref.namespace} has no run {ref.name}")
        if workload.has_ended and action.name != "cancel":
            raise SpecError(f"{ref.name} has ended. To run the job again, clear its task")
        try:
            return await _ACTIONS[action.name](cluster, workload, action)
        except (ConflictError, NotFoundError) as error:  # The run has changed, or has gone.
            raise UnavailableError(str(error)) from None

    return await retry(attempt, _TIMEOUT)


async def act_and_wait(cluster: Cluster, ref: RunRef, action: Action) -> tuple[str, Report | None]:
    """Also stops the run's pods if the action calls for that, so it needs no other runner."""
    if action.name == "cancel":
        report = await finish_run(cluster, ref, _cancellation(action))
        return _after_cancelling(ref.name, report.verdict), report
    done = await act(cluster, ref, action)
    if action.name == "suspend":
        return done, await silent_runner(cluster, ref).reconcile(_is_suspension_over)
    return done, None


def _is_suspension_over(view: View) -> bool:
    workload = view.workload
    return bool(
        workload and not (workload.suspending or workload.record.evicting or workload.has_ended)
    )


async def _cancel(cluster: Cluster, workload: RunWorkload, action: Action) -> str:
    """A job that has exited keeps its own verdict, even if no runner has recorded it yet."""
    view = View(workload.ref)
    view.requested_verdict = _cancellation(action)
    view.see_workload(workload)
    await reads.reread(cluster, view)
    if not all(map(view.knows, view.named_uids())):
        raise ConflictError(f"{workload.name} changed as it was read")
    verdict = (view.workload or workload).record.verdict
    if not verdict and (write := finishing_write(view, time.time())):
        await cluster.api.send(write.request(workload.namespace))
        verdict = write.record.verdict
    return _after_cancelling(workload.name, verdict)


def _cancellation(action: Action) -> Verdict:
    why = action.told("Cancelled", action.argument)
    return Verdict(fault="infrastructure", reason=CANCELLED_BY_USER, message=why)


def _after_cancelling(name: str, verdict: Verdict | None) -> str:
    if verdict is None or verdict.reason == "WorkloadDeleted":
        raise SpecError(f"there is no run {name}, or it has been deleted")
    if verdict.reason == CANCELLED_BY_USER:
        return f"Cancelled {name}"
    outcome = "succeeded" if verdict.succeeded else "failed"
    return f"{name} had already {outcome} ({verdict.reason})"


async def _suspend(cluster: Cluster, workload: RunWorkload, action: Action) -> str:
    """Kueue frees a Workload's quota as soon as it is deactivated, so its pods must stop first."""
    is_untracked = well_known.UNTRACKED in workload.annotations
    if workload.suspending or not (workload.active or is_untracked):
        return f"{workload.name} is suspended already"
    if (warning := suspension_warning(workload)) and not action.may_restart:
        raise RestartNotAllowedError(warning)
    patch: Json = {"spec": {"active": False}, **_annotated({well_known.UNTRACKED: None})}
    if workload.record.admission:
        patch = _annotated({well_known.SUSPENDING: "true"})
    await _write(cluster, workload, action, action.told("Suspended", action.argument), patch)
    return f"Suspended {workload.name}"


async def _resume(cluster: Cluster, workload: RunWorkload, action: Action) -> str:
    if well_known.UNTRACKED in workload.annotations:
        raise SpecError(f"{workload.name} joins the queue by itself, when its task `track` starts")
    if workload.active and not workload.suspending:
        return f"{workload.name} is not suspended"
    # Its next attempt needs a new admission, as this one may have given some pods' quota back.
    if workload.record.evicting and workload.has_quota and not workload.holding("Evicted"):
        raise SpecError(f"the pods of {workload.name} are still stopping. Resume it once they have")
    patch = {"spec": {"active": True}, **_annotated({well_known.SUSPENDING: None})}
    await _write(cluster, workload, action, action.told("Resumed"), patch)
    return f"Resumed {workload.name}"


async def _set_priority(cluster: Cluster, workload: RunWorkload, action: Action) -> str:
    """Kueue orders by the value. It resets that to the named class's, so both are changed."""
    priority = await preflight.workload_priority(cluster, _name(action, "priority class"))
    growth = [it.growth.priority for it in workload.plan.roles.values() if it.growth]
    if above := next((it for it in growth if it and it.value > priority.value), None):
        raise SpecError(
            f"priority class: {priority.name} ({priority.value}) is below the run's growth "
            f"priority class {above.name} ({above.value}), which could preempt it. Choose another"
        )
    if None in growth:  # These first, since with the higher priority they could preempt the run.
        grown = f"{well_known.RUN}={workload.name},{well_known.GROWTH_FOR}"
        for each in await cluster.workloads(workload.namespace, grown):
            patch = {"metadata": {"resourceVersion": str(each.version)}, **_given(each, priority)}
            with suppress(NotFoundError):
                await cluster.api.send(Request("PATCH", each.path(), patch))
    what = f"priority class {priority.name} ({priority.value})"
    await _write(
        cluster, workload, action, action.told(f"Given {what}"), _given(workload, priority)
    )
    return f"Gave {workload.name} {what}"


def _given(workload: RunWorkload, priority: Priority) -> Json:
    if workload.has_quota and not workload.has_workload_priority_class:
        return {"spec": {"priority": priority.value}}  # Kueue then refuses a new kind of class.
    return {"spec": priority.fields(workload.api_version)}


async def _move(cluster: Cluster, workload: RunWorkload, action: Action) -> str:
    name, old = _name(action, "queue"), workload.spec["queueName"]
    if workload.has_quota or workload.record.admission:
        raise SpecError(f"{workload.name} holds quota in queue {old}. Suspend it, and then move it")
    if name == old:
        return f"{workload.name} is in queue {name} already"
    queue = await preflight.check_queue(cluster, workload.namespace, name)
    if queue is None:
        raise SpecError(f"queue: the ClusterQueue of {name} does not exist, or may not be read")
    quota = await reads.read_quota(cluster, queue.name, await reads.read_holders(cluster))
    if quota and fit.never_fits(workload, quota):
        problems = [
            *fit.mismatches(fit.demands_of(workload), quota.holder, quota.flavors),
            fit.describe_lacks(fit.lacks_in_quota(workload, quota)),
        ]
        why = next(filter(None, problems), "it is too large")
        raise SpecError(f"queue: {name} could never admit {workload.name}: {why}")
    plan = json.loads(workload.annotations[well_known.PLAN]) | {"sole_flavors": queue.sole_flavors}
    patch = {
        "spec": {"queueName": name},
        **_annotated({well_known.PLAN: json.dumps(plan, separators=(",", ":"))}),
    }
    await _write(cluster, workload, action, action.told(f"Moved from queue {old} to {name}"), patch)
    return f"Moved {workload.name} to queue {name}"


def _name(action: Action, field: str) -> str:
    if not is_dns_subdomain(action.argument):
        raise SpecError(f"{field}: {action.argument[:80]!r} is not a name; use a-z, 0-9, - and .")
    return action.argument


def _annotated(annotations: Json) -> Json:
    return {"metadata": {"annotations": annotations}}


async def _write(
    cluster: Cluster, workload: RunWorkload, action: Action, text: str, patch: Json
) -> None:
    """It is guarded by the resourceVersion, so it applies to the state that was checked."""
    record = workload.record.draft()
    if action.name == "move":
        record.hopeless_since, record.outdated_reason = None, waiting_reason(workload)
    record.add_event("note", text, time.time(), by=action.user)
    metadata = (WriteRecord(workload, record).request(workload.namespace).body or {})["metadata"]
    metadata["annotations"] |= patch.get("metadata", {}).get("annotations", {})
    await cluster.api.send(Request("PATCH", workload.path(), patch | {"metadata": metadata}))


_ACTIONS: dict[ActionName, Callable[[Cluster, RunWorkload, Action], Awaitable[str]]] = {
    "cancel": _cancel,
    "suspend": _suspend,
    "resume": _resume,
    "priority": _set_priority,
    "move": _move,
}
