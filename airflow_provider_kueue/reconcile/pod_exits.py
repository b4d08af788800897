"""Pods whose work has ended: what that means for the run, and when their seats come free."""

import json
import math
import re
from typing import Any

from airflow_provider_kueue.kube.pods import (
    DEADLINE_EXCEEDED,
    EVICTED_FOR_MEMORY,
    NODE_LOST,
    OOM_KILLED,
    Ending,
)
from airflow_provider_kueue.reconcile import time_limit
from airflow_provider_kueue.reconcile.draft import Draft, VerdictReached
from airflow_provider_kueue.state.record import Member, Seat, Verdict

HEAP_EXIT = "ExitCode52"
"""How Spark ends a JVM after an OutOfMemoryError."""

# The kubelet keeps only this much of the message's end.
_LONGEST_OUTPUT = 4096
_DEEPEST_OUTPUT = 32
# Airflow would take an object with one of these for a serialized class, or refuse to store it.
_RESERVED_KEY = re.compile(r"__(classname|version|data|id|cache)__|__(type|source|var)")
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
# The record must fit in an annotation, and there are 255 exit codes.
_MOST_WAYS = 8
_LONGEST_WAY = 40
_ALWAYS_COUNTED = (OOM_KILLED, EVICTED_FOR_MEMORY, HEAP_EXIT)


def check_members(draft: Draft) -> None:
    """Match members to their pods, and check the exits of those that have ended."""
    record, run = draft.record, draft.workload.name
    uids = {pod.name: pod.uid for pod in draft.view.pods.values() if pod.deleted_by is None}
    # The lead goes first: the others often crash when it leaves.
    order = sorted(enumerate(record.members), key=lambda each: not _leads(draft, each[1]))
    for position, member in order:
        if member.uid is None:
            uid = uids.get(member.pod_name(run))
            record.members[position] = member.model_copy(update={"uid": uid})
        elif not member.succeeded:
            ending = _ending(draft, member.uid, member.role)
            # When a node fails, Kueue's eviction is the better account of the pod's loss.
            evicted = record.admission and not draft.workload.admitted
            if ending and (ending.how == "exited" or not (evicted or draft.workload.deleting)):
                record.members[position] = _after_exit(draft, member, ending)
    if all(member.succeeded for member in record.members):
        count = len(record.members)
        message = f"All {count} pods succeeded" if count > 1 else "The pod succeeded"
        raise VerdictReached(Verdict(fault=None, reason="Succeeded", message=message, exit_code=0))


def free_ended_seats(draft: Draft) -> None:
    record = draft.record
    record.dismissed = [uid for uid in record.dismissed if not _stopped(draft, uid)]
    for uid, seat in list(record.seats.items()):
        role = draft.plan.roles[seat.role]
        ending = None if seat.ended_at else _ending(draft, uid, seat.role)
        if ending:
            _end_seat(draft, uid)
            if role.generated and not record.evicting:
                _note_worker_ending(draft, seat, ending)
        if _stopped(draft, uid):
            del record.seats[uid]


def end_all_seats(draft: Draft) -> None:
    for uid, seat in draft.record.seats.items():
        if not seat.ended_at:
            _end_seat(draft, uid)


def _ending(draft: Draft, uid: str, role: str) -> Ending | None:
    """The pods of a node that doesn't answer are deleted with no exit, but with a condition."""
    ending = draft.view.ending(uid, draft.plan.roles[role].container)
    pod = draft.view.pods.get(uid)
    is_deleted = ending and ending.how == "deleted"
    if is_deleted and pod and pod.disruption and pod.disruption.reason in NODE_LOST:
        return pod.disruption
    return ending


def _end_seat(draft: Draft, uid: str) -> None:
    seat = draft.record.seats[uid]
    draft.record.seats[uid] = seat.model_copy(update={"ended_at": draft.clock.now})
    if draft.view.never_ran(uid):
        draft.count(seat.role, never_ran=draft.record.tally(seat.role).never_ran + 1)


def _stopped(draft: Draft, uid: str) -> bool:
    return draft.clock.stopped(draft.view.pods.get(uid))


def _leads(draft: Draft, member: Member) -> bool:
    return draft.plan.roles[member.role].lead


def _after_exit(draft: Draft, member: Member, ending: Ending) -> Member:
    role, name = draft.plan.roles[member.role], member.pod_name(draft.workload.name)
    text = _describe_exit(member.role, name, ending)
    if ending.reason == DEADLINE_EXCEEDED:
        time_limit.enforce(draft)
    if ending.succeeded and not role.lead:
        return member.model_copy(update={"succeeded": True})
    if not ending.succeeded:
        failures = _count_failure(draft, member.role, ending, text)
        if failures <= role.replacements:
            draft.add_event(
                "warning", f"{text}. Replacement {failures} of {role.replacements} follows"
            )
            return member.successor()
    application = ending.how == "exited"
    raise VerdictReached(
        Verdict(
            fault=None if ending.succeeded else "application" if application else "infrastructure",
            reason="Succeeded" if ending.succeeded else ending.reason.partition(" ")[0] or "Error",
            message=text + ("" if ending.succeeded else _worker_failures(draft)),
            exit_code=ending.exit_code,
            pod=name,
            container=role.container,
            output=_output(draft, ending) if ending.succeeded else None,
        )
    )


def _output(draft: Draft, ending: Ending) -> Any:
    """A bad one is no reason to fail a job that has succeeded."""
    try:
        return read_output(ending.message)
    except ValueError as error:
        draft.add_event("warning", f"The termination message is not returned as output: {error}")
        return None


def _note_worker_ending(draft: Draft, seat: Seat, ending: Ending) -> None:
    """Drivers delete failed workers within seconds, so this is the only chance to say why."""
    text = _describe_exit(seat.role, seat.pod, ending)
    if ending.succeeded or ending.how == "deleted":
        draft.add_event("note", text)
        return
    _count_failure(draft, seat.role, ending, text)
    draft.add_event("warning", text)


def _count_failure(draft: Draft, role: str, ending: Ending, text: str) -> int:
    """Returns how many of the role's pods have failed."""
    tally, way = draft.record.tally(role), ending.way[:_LONGEST_WAY]
    ways = dict(tally.failures)
    if len(ways) >= _MOST_WAYS and way not in ways and way not in _ALWAYS_COUNTED:
        way = "Other"
    ways[way] = ways.get(way, 0) + 1
    draft.count(role, failed=tally.failed + 1, last_failure=text, failures=ways)
    return tally.failed + 1


def _worker_failures(draft: Draft) -> str:
    return "".join(
        f". Before that, {tally.failed} {name} pod(s) failed. The last: {tally.last_failure}"
        for name, tally in draft.record.tallies.items()
        if tally.failed and draft.plan.roles[name].generated
    )


def _describe_exit(role: str, pod: str, ending: Ending) -> str:
    subject = f"The {role} pod {pod}"
    if ending.how == "deleted":
        return f"{subject} was deleted"
    if ending.how == "disrupted":
        cause = f"{ending.reason}: {ending.message}".removesuffix(": ").rstrip(". ")
        return f"{subject} was stopped by the cluster ({cause})"
    if ending.succeeded:
        return f"{subject} exited with code 0"
    # A container that never started has no log; the runtime's message is all there is.
    detail = f": {ending.message}" if ending.reason == "StartError" else ""
    return f"{subject} exited with code {ending.exit_code} ({ending.reason}{detail})"


def read_output(message: str) -> Any:
    """None for no message. Raises ValueError for one that would fail the task as an XCom."""
    if len(message.encode(errors="replace")) >= _LONGEST_OUTPUT:
        raise ValueError(
            f"it must be under {_LONGEST_OUTPUT} bytes. Return a path to anything larger"
        )
    try:
        output = json.loads(message.strip() or "null")
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"it is not JSON: {error}") from None
    _check_storable(output, 0)
    return output


def _check_storable(value: object, depth: int) -> None:
    if depth > _DEEPEST_OUTPUT:
        raise ValueError(f"it is nested more than {_DEEPEST_OUTPUT} deep. Flatten it")
    if isinstance(value, dict):
        if reserved := next(filter(_RESERVED_KEY.fullmatch, value), None):
            raise ValueError(f"Airflow reserves the key {reserved}. Rename it")
        value = [*value, *value.values()]
    if isinstance(value, list):
        for each in value:
            _check_storable(each, depth + 1)
    elif isinstance(value, str) and _UNSTORABLE.search(value):
        raise ValueError("it has a NUL or half of a surrogate pair. Remove it")
    elif isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{value} is not a number that JSON has. Write null instead")
    elif isinstance(value, int) and abs(value) >= 2**63:
        raise ValueError("it has an integer beyond 64 bits. Write it as a string")
