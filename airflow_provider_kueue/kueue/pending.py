"""Why a Workload waits, and whether waiting can help."""

import re
from decimal import Decimal

from airflow_provider_kueue.kube.quantities import parse_quantity
from airflow_provider_kueue.kueue.workloads import Workload

# Kueue gives one reason for each flavor that it tried, in prose.
_PASSING = re.compile(r"insufficient unused quota|preempti|topology|is inactive", re.IGNORECASE)
_LASTING = re.compile(
    r"Queue \S+ (doesn't exist|not found)|unavailable in ClusterQueue|untolerated taint"
    r"|doesn't match (node affinity|ClusterQueue selector)|LimitRange|resources validation failed"
)
_TOO_LARGE = re.compile(
    r"(?:podsets requests \((?P<before>\S+)\) \+ current podset request \((?P<asked>\S+)\) > "
    r"maximum capacity \(|request > maximum capacity \((?P<total>\S+) > )(?P<capacity>[^)\s]+)\)"
)


def waiting_reason(workload: Workload) -> str:
    """In Kueue's words where it has given any; empty until it has looked at the Workload."""
    if not workload.active:
        return "the Workload is deactivated; set its spec.active to true to resume"
    if workload.has_quota:
        checks = workload.status.get("admissionChecks") or ()
        waits = [
            f"admission check {check['name']} is {check['state']}: {check['message']}"
            for check in checks
            if check["state"] != "Ready"
        ]
        return "; ".join(wait.removesuffix(": ") for wait in waits)
    reserved = workload.condition("QuotaReserved")
    reason = reserved.message if reserved else ""
    if requeue_at := (workload.status.get("requeueState") or {}).get("requeueAt"):
        reason += f"; Kueue backs off until {requeue_at}"
    return reason


def is_hopeless(workload: Workload) -> bool:
    """Whether Kueue says that no amount of free quota would admit the Workload.

    In doubt it is not: a wrong yes fails a good job. A quota of zero is how admins pause a queue.
    """
    reason = waiting_reason(workload)
    if workload.has_quota or not workload.active or _PASSING.search(reason):
        return False
    sizes = list(_TOO_LARGE.finditer(reason))
    if len(sizes) != reason.count("maximum capacity"):
        return False
    if not all(_too_large(size, _least_share(workload)) for size in sizes):
        return False
    return bool(sizes or _LASTING.search(reason))


def _least_share(workload: Workload) -> Decimal:
    """Kueue reports on the full count even where partial admission would take fewer."""
    partial = [each for each in workload.pod_sets() if each.get("minCount")]
    return Decimal(partial[0]["minCount"]) / partial[0]["count"] if partial else Decimal(1)


def _too_large(size: re.Match[str], share: Decimal) -> bool:
    asked = (
        parse_quantity(size["before"] or 0) + parse_quantity(size["asked"] or size["total"]) * share
    )
    return 0 < parse_quantity(size["capacity"]) < asked
