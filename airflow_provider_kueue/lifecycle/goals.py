"""How far a runner may be asked to take a run. A run that is over has reached every goal."""

from collections.abc import Callable

from airflow_provider_kueue.lifecycle.view import View

Goal = Callable[[View], bool]


def finished(view: View) -> bool:
    return False


def admitted(view: View) -> bool:
    """Our own pods have been ungated."""
    record = view.workload.record if view.workload and not view.workload_gone else None
    if record is None or record.verdict or record.evicting or not record.admission:
        return False
    return all(member.succeeded or member.uid in record.seats for member in record.members)


def settled(view: View) -> bool:
    """It waits in the queue or runs at full strength, so it can be left alone for a while."""
    record = view.workload.record if view.workload and not view.workload_gone else None
    if record is None or record.verdict or record.evicting:
        return False
    return record.admission is None or record.admission.was_ready
