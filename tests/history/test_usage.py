"""Adding runs up for the Usage page, and its downloads."""

import csv
import io
import json
from dataclasses import replace
from datetime import UTC, date, datetime
from pathlib import Path

import pytest

from airflow_provider_kueue.history.usage import Totals, most_oversized, usage_of
from airflow_provider_kueue.kueue.roles import SpecError
from airflow_provider_kueue.plugin.rendering import render
from airflow_provider_kueue.plugin.usage_page import Page, Query
from airflow_provider_kueue.state.report import Summary
from airflow_provider_kueue.state.run_usage import RunUsage

STORED = Path(__file__).parents[1] / "formats/v1"
JANUARY = Query(date(2026, 1, 1), date(2026, 1, 31), by="owner")


def run(cpu=1, day=1, **fields):
    names = dict.fromkeys(("workload_uid", "namespace", "queue", "dag_id", "task_id"), "x")
    return RunUsage(
        ended_at=datetime(2026, 1, day, 23, 59, tzinfo=UTC).timestamp(),
        reserved={"cpu": cpu, "memory": 4 * cpu, "gpu": 0},
        **names | {"outcome": "succeeded"} | fields,
    )


def test_totals():
    lost = {"cpu": 3, "memory": 12, "gpu": 0}
    runs = [
        run(10, used_cpu=4, used_memory=10, waits=range(1, 20)),
        run(5, outcome="cancelled", lost=lost, evictions=2, waits=[500]),
        run(1, outcome="failed"),
    ]

    assert Totals.of(runs) == Totals(
        runs=3,
        failed=1,
        cancelled=1,
        evictions=2,
        reserved_cpu=16,
        measured_cpu=10,
        used_cpu=4,
        lost_cpu=3,
        reserved_memory=64,
        measured_memory=40,
        used_memory=10,
        lost_memory=12,
        median_wait=10,
        p95_wait=19,
    )


def test_a_try_with_two_runs_has_two_lines():
    summary = Summary(**json.loads((STORED / "measured_history.json").read_text()))

    first, second = usage_of(summary)

    assert (first.outcome, second.outcome) == ("failed", "succeeded")
    assert first.reserved["cpu"] + second.reserved["cpu"] == pytest.approx(summary.try_hours["cpu"])
    assert 0 < second.used_memory < second.reserved["memory"]
    assert 0 < second.used_cpu < second.reserved["cpu"]


def test_a_history_from_before_hours_were_kept_has_no_line():
    assert usage_of(Summary(**json.loads((STORED / "history.json").read_text()))) == []


def test_a_task_is_oversized_until_a_later_run_is_not():
    def measured(task, cpu, day, *advice):
        return run(cpu, day, task_id=task, used_memory=cpu, advice=advice)

    runs = [
        *(measured("mended", 99, 1, "shrink"), measured("mended", 1, 2)),
        *(measured("small", 1, 2, "new"), measured("small", 1, 1, "old")),
        measured("large", 10, 1, "shrink"),
    ]

    found = [(it.task_id, it.unused_memory, *it.advice) for it in most_oversized(runs, 5)]
    assert found == [("large", 30, "shrink"), ("small", 6, "new")]


@pytest.mark.parametrize(("last", "bars"), [(date(2026, 1, 31), 31), (date(2026, 12, 31), 61)])
def test_the_bars_add_up(last, bars):
    page = Page(Query(date(2026, 1, 1), last), [run(1, 1), run(2, 6), run(4, 31)], 0)

    assert len(page.bars) == bars
    assert sum(bar.totals.reserved_cpu for bar in page.bars) == 7
    assert (page.bars[0].totals.runs, page.bars[-1].last) == (1 if bars == 31 else 2, last)


@pytest.mark.parametrize(
    ("owner", "cell"),
    [
        *((it, f"'{it}") for it in ("=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1")),
        *((it, it) for it in ('a,"b"\nc', "Zoë 🙂", "a=b", "")),
    ],
)
def test_users_text_stays_text_in_the_downloads(owner, cell):
    page = Page(JANUARY, [run(owner=owner)], 0)

    (line,) = csv.DictReader(io.StringIO(page.as_csv().decode("utf-8-sig"), newline=""))

    assert (line["name"], line["reserved_cpu"]) == (cell, "1.0")
    assert json.loads(page.as_json())["groups"][0]["name"] == owner


@pytest.mark.parametrize(
    ("given", "problem"),
    [
        ({"first": "31.1.2026"}, "first: '31.1.2026' is not a day"),
        ({"last": "9999-12-31"}, "last: '9999-12-31' is not a day"),
        ({"first": "2026-02-01", "last": "2026-01-01"}, "no later than the last day"),
        ({"by": "colour"}, "by: must be queue, dag, owner or label:KEY"),
        ({"resource": "disk"}, "resource: must be one of"),
    ],
)
def test_a_bad_query_names_its_field(given, problem):
    with pytest.raises(SpecError, match=problem):
        Query.of(given)


@pytest.mark.parametrize("resource", ["cpu", "memory", "gpu"])
def test_the_page_shows_each_resource(resource):
    runs = [run(owner="<b>", used_cpu=1, used_memory=1, waits=[3], advice=["shrink"]), run()]
    page = Page(replace(JANUARY, resource=resource), runs, 1)

    text = render("usage.html", page=page).body.decode()

    assert ("&lt;b&gt;" in text, "<b>" in text, "shrink" in text) == (True, False, True)
