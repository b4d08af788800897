"""What has been decided about a run. It is stored on the Workload before it is acted on.

Each write is guarded by the Workload's resourceVersion, so however many runners there are and
however stale their caches, they act on a single line of decisions.
"""

from collections.abc import Iterable
from typing import Any, Literal, Self

from pydantic import BaseModel, Field

from airflow_provider_kueue.kube.pods import Pod
from airflow_provider_kueue.state.formats import FORMAT, Frozen
from airflow_provider_kueue.state.packing import deflate, pack
from airflow_provider_kueue.state.usage import Reservation

Fault = Literal["spec", "application", "infrastructure"]
EventKind = Literal["admitted", "ready", "evicted", "requeued", "ended", "note", "warning"]

MOST_PLAIN_SEATS = 1024
"""A record with more is packed, which earlier releases can't read."""
_HISTORY_LENGTH = 50
_LONGEST_TEXT = 1500

CANCELLED = "Cancelled"
"""Its task no longer wants it."""
CANCELLED_BY_USER = "CancelledByUser"
"""From the command line, while its task still waits for it."""


class Member(Frozen):
    """A pod that we create, such as a driver. A rerun or a replacement raises its `incarnation`."""

    role: str
    index: int | None = None
    """None in a role of one."""
    incarnation: int = 1
    uid: str | None = None
    """None until the pod has been seen."""
    succeeded: bool = False

    @property
    def hostname(self) -> str:
        return self.role if self.index is None else f"{self.role}-{self.index}"

    def pod_name(self, run: str) -> str:
        if self.incarnation == 1:
            return f"{run}-{self.hostname}"
        return f"{run}-{self.hostname}-{'' if self.index is None else 'r'}{self.incarnation}"

    def successor(self) -> "Member":
        return Member(role=self.role, index=self.index, incarnation=self.incarnation + 1)


class Seat(Frozen):
    """One pod's share of the quota. No pod is ungated without one; it lasts until the pod stops."""

    pod: str
    role: str
    since: float
    growth: str | None = None
    """The UID of the growth Workload whose quota it uses, if it isn't the run's own."""
    ended_at: float | None = None


class Admission(Frozen):
    granted_at: float
    """The time of Kueue's Admitted condition, which tells one admission from the next."""
    started_at: float
    counts: dict[str, int]
    flavors: dict[str, tuple[str, ...]]
    was_ready: bool = False


class Tally(Frozen):
    """One role's pods in the present attempt."""

    started: int = 0
    """The pods that were given a seat."""
    never_ran: int = 0
    """Those of them that ended, or were stopped, before their containers started."""
    failed: int = 0
    last_failure: str = ""
    failures: dict[str, int] = Field(default_factory=dict)
    """How many failed in each way: a reason such as `OOMKilled`, or else `ExitCode52`."""
    short_since: float | None = None
    """Since when fewer than the role's minimum have been running."""
    # Each of these is a warning that is given once.
    has_surplus: bool = False
    has_stuck: bool = False
    has_larger: bool = False


class Verdict(Frozen):
    reason: str
    """One word for programs, such as `Succeeded`, `OOMKilled` or `QueueTimeout`."""
    message: str
    fault: Fault | None
    """None is success."""
    exit_code: int | None = None
    pod: str | None = None
    """The pod whose log best explains it, and that pod's container."""
    container: str | None = None
    at: float = 0
    output: Any = None
    """What the lead returned."""

    @property
    def succeeded(self) -> bool:
        return self.fault is None

    @property
    def cancelled(self) -> bool:
        return self.reason in (CANCELLED, CANCELLED_BY_USER)


class Event(Frozen):
    serial: int
    at: float
    kind: EventKind
    text: str
    by: str | None = None
    """The person or the task that did it."""


class Record(BaseModel):
    version: int = FORMAT
    attempt: int = 1
    suspensions: int = 0
    """How many attempts ended because a person deactivated the Workload."""
    members: list[Member]
    seats: dict[str, Seat] = {}
    """By pod UID."""
    dismissed: list[str] = []
    """The UIDs of pods that must go. During an eviction, so must every pod that has a seat."""
    admission: Admission | None = None
    evicting: bool = False
    is_suspension: bool = False
    """A person caused the latest eviction."""
    verdict: Verdict | None = None
    tallies: dict[str, Tally] = {}
    queued_at: float | None = None
    """When the present wait began; None for the first, which began with the Workload."""
    hopeless_since: float | None = None
    outdated_reason: str | None = None
    """Why it waited in the queue that it was moved from. Kueue may leave that on it for long."""
    growth_paused_until: float = 0
    seconds_queued: float = 0
    seconds_running: float = 0
    reservation: Reservation = Reservation()
    history: list[Event] = []

    def draft(self) -> Self:
        """A copy to change. Entries are frozen, so only their containers need copying."""
        containers = {name: value.copy() for name, value in self if isinstance(value, list | dict)}
        return self.model_copy(update=containers)

    @property
    def reruns(self) -> int:
        """The attempts that evictions have caused. A person's suspension is no eviction."""
        return max(0, self.attempt - 1 - self.suspensions)

    def add_event(self, kind: EventKind, text: str, at: float, by: str | None = None) -> None:
        """Add to the history, which every runner logs. If it is full, a note or warning goes."""
        history = self.history
        serial = history[-1].serial + 1 if history else 1
        history.append(Event(serial=serial, at=at, kind=kind, text=text[:_LONGEST_TEXT], by=by))
        if len(history) > _HISTORY_LENGTH:
            minor = (it for it in history[:-1] if it.kind in ("note", "warning") and not it.by)
            history.remove(next(minor, history[0]))

    def tally(self, role: str) -> Tally:
        return self.tallies.get(role) or Tally()

    def started(self, role: str, pods: Iterable[Pod]) -> int:
        """How many of the role's pods have got as far as running, in this attempt."""
        seats = (self.seats.get(pod.uid) for pod in pods if not pod.running_since)
        starting = sum(seat.role == role and not seat.ended_at for seat in seats if seat)
        return self.tally(role).started - self.tally(role).never_ran - starting

    def close_period(self, created_at: float, now: float) -> None:
        """Add the wait or the admission that ends now to its total."""
        if not self.admission:
            self.seconds_queued += max(0, now - (self.queued_at or created_at))
        elif any(tally.started > tally.never_ran for tally in self.tallies.values()):
            self.seconds_running += max(0, now - self.admission.started_at)

    def dump(self, room: int) -> str:
        """As JSON, which people can read, unless that would take more than `room` bytes."""
        if len(self.seats) > MOST_PLAIN_SEATS:
            return pack(self.model_dump(mode="json"))
        text = self.model_dump_json()
        return text if len(text.encode()) <= room else deflate(text)
