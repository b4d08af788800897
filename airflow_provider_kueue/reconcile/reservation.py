"""How much quota a run holds. It is brought up to date only in a record that is written anyway."""

from collections import defaultdict

from airflow_provider_kueue.reconcile.draft import Draft
from airflow_provider_kueue.reconcile.pod_quota import reclaimed


def update(draft: Draft) -> None:
    record = draft.record
    _follow_amounts(draft)
    if record.attempt > draft.workload.record.attempt:
        is_lost = not record.is_suspension
        record.reservation = record.reservation.after_attempt(draft.clock.now, is_lost=is_lost)


def _follow_amounts(draft: Draft) -> None:
    reservation, amounts, at = draft.record.reservation, _amounts(draft), draft.clock.now
    if amounts == reservation.amounts:
        return
    reserved = draft.workload.condition("QuotaReserved")
    if reserved and bool(amounts) != bool(reservation.amounts) and reserved.true == bool(amounts):
        at = reserved.began(at)
    draft.record.reservation = reservation.changed_to(amounts, at)


def _amounts(draft: Draft) -> dict[str, float]:
    amounts, returned = defaultdict[str, float](float), reclaimed(draft)
    for role, assignment in draft.workload.assignments.items():
        for name, amount in assignment.pod_requests.items():
            amounts[name] += float(amount) * (assignment.count - returned[role])
    for uid, seat in draft.record.seats.items():
        if seat.growth and (pod := draft.view.pods.get(uid)):
            for name, amount in pod.requests.items():
                amounts[name] += float(amount)
    return dict(amounts)
