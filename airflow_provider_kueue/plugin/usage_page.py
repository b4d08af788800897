"""What the Usage page shows: the runs that ended in a period, added up. Its days are UTC's."""

import csv
import io
import json
import math
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, fields, replace
from datetime import UTC, date, datetime, time, timedelta
from functools import cached_property, lru_cache, partial
from typing import Any, Self
from urllib.parse import urlencode

from pydantic import TypeAdapter, ValidationError

from airflow_provider_kueue.history import usage
from airflow_provider_kueue.history.usage import Oversized, Totals
from airflow_provider_kueue.kueue.roles import SpecError
from airflow_provider_kueue.plugin import sources
from airflow_provider_kueue.plugin.snapshots import Shared
from airflow_provider_kueue.state.formats import FORMAT
from airflow_provider_kueue.state.run_usage import RunUsage

RESOURCES = {"cpu": "CPU-hours", "memory": "GiB-hours", "gpu": "GPU-hours"}
MOST_ROWS = 100

_DEFAULT_DAYS, _MOST_DAYS = 30, 3660
_MOST_BARS = 62
_MOST_OVERSIZED = 10
_MOST_LABELS = 50
_LINES = TypeAdapter(list[RunUsage])
# A spreadsheet takes a cell that starts with one of these for a formula.
_FORMULA = ("=", "+", "-", "@", "\t", "\r", "\n")


@dataclass(frozen=True)
class Query:
    first: date
    last: date
    by: str = "queue"
    resource: str = "cpu"

    @classmethod
    def of(cls, given: Mapping[str, str]) -> Self:
        last = _date(given, "last") or datetime.now(UTC).date()
        first = _date(given, "first") or last - timedelta(_DEFAULT_DAYS - 1)
        if not 0 <= (last - first).days < _MOST_DAYS:
            raise SpecError("first: must be no later than the last day, and within ten years of it")
        by, resource = given.get("by") or "queue", given.get("resource") or "cpu"
        if usage.grouping(by) is None:
            raise SpecError(f"by: must be {', '.join(usage.GROUPINGS)} or {usage.LABEL}KEY")
        if resource not in RESOURCES:
            raise SpecError(f"resource: must be one of {', '.join(RESOURCES)}")
        return cls(first, last, by, resource)

    def url(self, **changes: Any) -> str:
        return "?" + urlencode(asdict(replace(self, **changes)))


@dataclass(frozen=True)
class Bar:
    first: date
    last: date
    totals: Totals


@dataclass(frozen=True)
class Page:
    query: Query
    runs: list[RunUsage]
    unreadable: int

    @cached_property
    def total(self) -> Totals:
        return Totals.of(self.runs)

    @cached_property
    def groups(self) -> list[tuple[str, Totals]]:
        """The largest first."""
        key, largest = usage.grouping(self.query.by), f"reserved_{self.query.resource}"
        assert key
        groups = usage.totals_by(self.runs, key).items()
        return sorted(groups, key=lambda group: (-getattr(group[1], largest), group[0]))

    @cached_property
    def bars(self) -> list[Bar]:
        first, last = self.query.first, self.query.last
        days = (last - first).days + 1
        step, start = math.ceil(days / _MOST_BARS), _start_of(first).timestamp()
        totals = usage.totals_by(self.runs, lambda run: int((run.ended_at - start) / 86400 / step))
        return [
            Bar(
                first + timedelta(day),
                min(last, first + timedelta(day + step - 1)),
                totals.get(day // step, Totals()),
            )
            for day in range(0, days, step)
        ]

    @property
    def oversized(self) -> list[Oversized]:
        return usage.most_oversized(self.runs, _MOST_OVERSIZED)

    @property
    def groupings(self) -> list[str]:
        keys = sorted(set[str]().union(*(run.labels for run in self.runs)))[:_MOST_LABELS]
        return list(
            dict.fromkeys([*usage.GROUPINGS, *(usage.LABEL + it for it in keys), self.query.by])
        )

    def as_json(self) -> str:
        query = self.query
        document = {
            "version": FORMAT,
            "first": str(query.first),
            "last": str(query.last),
            "by": query.by,
            "total": _rounded(self.total),
            "groups": [{"name": name, **_rounded(totals)} for name, totals in self.groups],
            "oversized": [asdict(task) for task in self.oversized],
        }
        return json.dumps(document, indent=2)

    def as_csv(self) -> bytes:
        """With a byte order mark, without which Excel misreads all but ASCII."""
        writer = csv.writer(text := io.StringIO())
        writer.writerow(["name", *(each.name for each in fields(Totals))])
        for name, totals in self.groups:
            cell = f"'{name}" if name.lstrip(" ").startswith(_FORMULA) else name
            writer.writerow([cell, *_rounded(totals).values()])
        return text.getvalue().encode("utf-8-sig")


@dataclass(frozen=True)
class _Stored:
    runs: list[tuple[str, RunUsage]]
    """Each with the DAG of the task that stored it."""
    unreadable: list[str]


def read(readable_dags: Collection[str], query: Query) -> Page:
    stored = _shared(query.first, query.last).get()
    runs = [run for dag, run in stored.runs if dag in readable_dags and run.dag_id in readable_dags]
    return Page(query, runs, sum(dag in readable_dags for dag in stored.unreadable))


@lru_cache(maxsize=2)
def _shared(first: date, last: date) -> Shared[_Stored]:
    return Shared(partial(_read_stored, _start_of(first), _start_of(last + timedelta(1))))


def _read_stored(start: datetime, end: datetime) -> _Stored:
    """A run that a sensor collected twice has two lines, and counts once."""
    runs, unreadable, period = {}, [], (start.timestamp(), end.timestamp())
    for dag_id, text in sources.usage_since(start):
        try:
            lines = _LINES.validate_json(text)
        except ValidationError:
            lines = None
        if lines is None or any(run.version != FORMAT for run in lines):
            unreadable.append(dag_id)
            continue
        for run in lines:
            if period[0] <= run.ended_at < period[1]:
                runs[run.workload_uid] = (dag_id, run)
    return _Stored(list(runs.values()), unreadable)


def _date(given: Mapping[str, str], name: str) -> date | None:
    if not (text := given.get(name)):
        return None
    with suppress(ValueError):
        if 2000 <= (day := date.fromisoformat(text)).year < 3000:
            return day
    raise SpecError(f"{name}: {text[:40]!r} is not a day, such as 2026-01-31")


def _start_of(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)


def _rounded(totals: Totals) -> dict[str, float | None]:
    return {name: value and round(value, 6) for name, value in asdict(totals).items()}
