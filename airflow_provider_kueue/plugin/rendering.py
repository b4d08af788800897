"""From a template to a page that loads nothing from elsewhere, and shows all text as text.

Positions in bars and timelines are in percent of their width.
"""

import re
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import quote

import jinja2
from fastapi.responses import HTMLResponse

from airflow_provider_kueue.config import SPARK_PAGES, spark_links
from airflow_provider_kueue.history.phases import Phase, phases_of
from airflow_provider_kueue.history.usage import LABEL
from airflow_provider_kueue.jobs.kinds import kind_of
from airflow_provider_kueue.kube.objects import duration, format_time
from airflow_provider_kueue.kube.quantities import amount, amounts, resource_name
from airflow_provider_kueue.kueue.quota import FlavorResource, QuotaHolder
from airflow_provider_kueue.kueue.roles import SpecError
from airflow_provider_kueue.lifecycle.run_actions import possible_actions
from airflow_provider_kueue.plugin import PREFIX, ROOT, TAB_ROUTE
from airflow_provider_kueue.plugin.queues_page import STATES
from airflow_provider_kueue.plugin.sources import TaskKey
from airflow_provider_kueue.plugin.usage_page import MOST_ROWS, RESOURCES
from airflow_provider_kueue.plugin.users import Access
from airflow_provider_kueue.state.plan import Origin
from airflow_provider_kueue.state.report import State, Summary
from airflow_provider_kueue.state.usage import describe_hours
from airflow_provider_kueue.version import __version__

# A start-up of seconds must still show beside a wait of hours.
_NARROWEST = 0.6
_LANES: dict[State, str] = {
    "queued": "Queued",
    "starting": "Admitted",
    "running": "Pods up",
    "evicting": "Evicted",
}

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'self'; frame-ancestors 'self'"
    ),
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class QuotaBar:
    key: FlavorResource
    nominal: float
    reserved: float
    free: float | None
    """What could be had now, where a cohort makes that more or less than the quota left."""

    @property
    def borrowed(self) -> float:
        return max(0, self.reserved - self.nominal)

    @property
    def own_width(self) -> float:
        return percent(self.reserved - self.borrowed, max(self.nominal, self.reserved))

    @property
    def borrowed_width(self) -> float:
        return percent(self.borrowed, self.reserved)


@dataclass(frozen=True)
class Stretch:
    phase: Phase
    left: float
    width: float


@dataclass(frozen=True)
class Lane:
    label: str
    stretches: list[Stretch]

    @property
    def seconds(self) -> float:
        return sum(each.phase.seconds for each in self.stretches)


@dataclass(frozen=True)
class Timeline:
    start: float
    end: float
    lanes: list[Lane]


def quota_bars(queue: QuotaHolder | None) -> list[QuotaBar]:
    if queue is None:
        return []

    def bar(key: FlavorResource) -> QuotaBar:
        free = float(queue.free(key)) if queue.cohort else None
        return QuotaBar(key, float(queue.nominal(key)), float(queue.reserved(key)), free)

    return list(map(bar, queue.flavor_resources))


def timeline(run: Summary) -> Timeline:
    phases = phases_of(run, time.time())
    start, end = phases[0].start, phases[-1].end

    def stretch(phase: Phase) -> Stretch:
        width = max(_NARROWEST, percent(phase.seconds, end - start))
        return Stretch(phase, min(100 - width, percent(phase.start - start, end - start)), width)

    labels = _LANES | {"running": kind_of(run.application_id).running_label}
    lanes = [
        Lane(label, [stretch(phase) for phase in phases if phase.state == state])
        for state, label in labels.items()
    ]
    return Timeline(start, end, lanes)


def percent(part: float, whole: float) -> float:
    return round(min(100, 100 * part / whole), 2) if whole else 0


def render(template: str, status: int = 200, **values: object) -> HTMLResponse:
    page = _templates.get_template(template).render(values, now=time.time())
    return HTMLResponse(page, status, HEADERS)


def _tab_url(task: Origin) -> str:
    dag, run, name = (quote(each, safe="") for each in (task.dag_id, task.run_id, task.task_id))
    mapped = f"/mapped/{task.map_index}" if task.map_index >= 0 else ""
    return f"{ROOT}/dags/{dag}/runs/{run}/tasks/{name}{mapped}/plugin/{TAB_ROUTE}"


def _action_url(name: str, task: Origin | TaskKey, run: Summary) -> str:
    parts = (name, task.dag_id, task.task_id, str(task.map_index), task.run_id)
    path = "/".join(quote(part, safe="") for part in parts)
    return f"{ROOT}{PREFIX}/action/{path}?uid={quote(run.workload_uid, safe='')}"


def _hours(hours: float) -> str:
    return (
        f"{hours:,.0f}"
        if hours >= 100
        else f"{hours:.3g}"
        if hours >= 0.001
        else f"{hours:.4f}"
        if hours
        else "0"
    )


def _grouping(name: str) -> str:
    return (
        f"Label {name.removeprefix(LABEL)}"
        if name.startswith(LABEL)
        else {"dag": "DAG"}.get(name, name.capitalize())
    )


def _for_user(text: str, access: Access) -> str:
    """An eviction names its preemptor, whose name has that of a DAG that the user may not read."""
    text = re.sub(
        r"(?:(Workload \S+)|a workload) \(UID: [^)]*\)",
        lambda named: named[1] if named[1] and access.is_admin else "another Workload",
        text,
    )
    return re.sub(r"; preempt(or|ee) path: [^\s;]*[^\s;.]", "", text)


def _links(run: Summary) -> dict[str, str]:
    """Unlike the task's own links, these follow the run from one attempt to the next."""
    if not run.pods_reserved:
        return {}
    try:
        urls = spark_links(dict(run), has_driver=run.holds_quota)
    except SpecError:  # The task's log names the mistake.
        return {}
    return {SPARK_PAGES[option]: url for option, url in urls.items()}


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals.update(
    action_url=_action_url,
    amount=amount,
    describe_hours=describe_hours,
    most_rows=MOST_ROWS,
    resources=RESOURCES,
    root=ROOT,
    states=STATES,
    zip=zip,
    percent=percent,
    static=lambda name: f"{ROOT}{PREFIX}/static/{name}?v={__version__}",
)
_templates.filters.update(
    amounts=amounts,
    clock=lambda at: datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%d %H:%M:%S UTC"),
    duration=duration,
    for_user=_for_user,
    grouping=_grouping,
    hours=_hours,
    iso=format_time,
    links=_links,
    possible_actions=possible_actions,
    quota_bars=quota_bars,
    resource_name=resource_name,
    sentence=lambda text: text[:1].upper() + text[1:],
    tab_url=_tab_url,
    timeline=timeline,
)
