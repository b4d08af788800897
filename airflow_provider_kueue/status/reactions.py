"""How long a run's steps are due before some runner takes them, as the cluster shows it."""

from collections.abc import Mapping
from typing import Literal

from airflow_provider_kueue.kube.pods import Pod
from airflow_provider_kueue.kueue.well_known import is_gated
from airflow_provider_kueue.state.run import RunWorkload

Step = Literal["start", "stop", "release"]


def due_step(workload: RunWorkload, pods: Mapping[str, Pod]) -> Step | None:
    """`pods` are the run's, by UID."""
    record = workload.record
    if not workload.has_quota or workload.holding("Finished"):
        return None
    if record.verdict or record.evicting:
        return "release" if all(pod.finished for pod in pods.values()) else None
    if workload.holding("Evicted") or (record.admission and workload.suspending):
        return "stop"
    member = workload.main_member
    if not workload.admitted or member.succeeded:
        return None
    pod = pods.get(member.uid or "")
    if not record.admission or (pod and is_gated(pod)):
        return "start"
    has_ended = pod is None or pod.ending(workload.plan.roles[member.role].container)
    return "stop" if member.uid and has_ended else None


class Reactions:
    """The step that is due in each run, and since when."""

    def __init__(self) -> None:
        self._due: dict[str, tuple[Step, float]] = {}

    def see(self, run: str, step: Step | None, now: float) -> tuple[Step, float] | None:
        """Returns the step that is no longer due, if there is one, with how long it was."""
        earlier = self._due.get(run)
        if earlier and earlier[0] == step:
            return None
        self._due.pop(run, None)
        if step:
            self._due[run] = (step, now)
        return earlier and (earlier[0], now - earlier[1])

    def due_since(self, run: str) -> float | None:
        return self._due[run][1] if run in self._due else None
