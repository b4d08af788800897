"""Phrases that several parts of the story share."""

from datetime import timedelta

from airflow_provider_kueue.kube.quantities import describe_requests, pod_requests
from airflow_provider_kueue.kueue.workloads import Workload


def duration(span: float | timedelta | None) -> str:
    seconds = max(0, round(span.total_seconds() if isinstance(span, timedelta) else span or 0))
    hours, minutes = divmod(seconds // 60, 60)
    if hours:
        return f"{hours}h{minutes:02}m"
    return f"{minutes}m{seconds % 60:02}s" if minutes else f"{seconds}s"


def request_of(workload: Workload) -> str:
    asked = []
    for pod_set in workload.pod_sets():
        each = describe_requests(pod_requests(pod_set["template"]["spec"]))
        asked.append(f"{pod_set['count']} x {pod_set['name']} ({each})")
    return "; ".join(asked)
