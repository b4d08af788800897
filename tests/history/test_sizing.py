"""What a task's recent runs say of its size."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_provider_kueue.history import sizing
from airflow_provider_kueue.kueue.roles import Memory
from airflow_provider_kueue.state.recent import RecentRuns
from airflow_provider_kueue.state.record import Event, Verdict
from airflow_provider_kueue.state.report import Cause, RoleSummary, Summary
from airflow_provider_kueue.state.usage import Measurement, Peaks

DECLARED = Memory(heap=8192, overhead=2048)
SMALL = Memory(heap=1024, overhead=512)


def run(
    heap=800, outside=400, managed=0, *, at=1000, size=DECLARED, declared=None, count=4,
    failures=None, busy=0.8, gc_share=0.0, unmeasured=0, resident=None, **fields,
):  # fmt: skip
    """An ended run of executors alone, with their peaks in MiB."""
    resident = heap + outside if resident is None else resident
    amounts = {"heap": heap, "managed": managed, "resident": resident, "outside_heap": outside}
    peaks = Peaks(**{name: amount << 20 for name, amount in amounts.items()})
    role = RoleSummary(
        **dict.fromkeys(("running", "gated", "failed"), 0),
        **dict.fromkeys(("asked", "reserved", "started"), count),
        name="executor",
        container="main",
        requests={},
        flavors=[],
        failures=failures or {},
        memory=size,
        declared_memory=declared,
    )
    measurement = Measurement(
        attempt=1,
        at=at - unmeasured,
        peaks={"executor": peaks},
        slot_seconds=100,
        task_seconds=100 * busy,
        gc_share=gc_share,
    )
    names = ("namespace", "workload", "workload_uid", "queue", "driver_pod", "application_id")
    return Summary(
        **dict.fromkeys((*names, "message"), "x"),
        priority=0,
        origin=None,
        attempt=1,
        submitted_at=0,
        roles=[role],
        **{"state": "succeeded", "reason": "Succeeded", "seconds_held": 600} | fields,
        history=[Event(serial=1, at=at, kind="ended", text="")],
        measurement=measurement,
    )


def after(*runs):
    recent = RecentRuns()
    for number, each in enumerate(runs):
        later = {"history": [each.history[0].model_copy(update={"at": each.ended_at + number})]}
        recent = recent.merged(sizing.remember(each.model_copy(update=later)))
    return recent


def reserved(*runs):
    reduction = sizing.reductions(after(*runs)).get("executor")
    return reduction and (reduction.reserved.heap, reduction.reserved.overhead)


def out_of_heap(**fields):
    cause = Cause(kind="HeapExhausted", text="", role="executor", is_lack_of_memory=True)
    return run(state="failed", reason="Error", cause=cause, **fields)


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        pytest.param([run()], None, id="one run is too few"),
        pytest.param([run(), run()], (1024, 512), id="a quarter is added"),
        pytest.param([run(2000), run(outside=1200)], (2560, 1536), id="heap and overhead apart"),
        pytest.param([run(100, 100)] * 2, (512, 384), id="never below the floors"),
        pytest.param([run(5000)] * 2, (3584, 512), id="a peak that may be garbage"),
        pytest.param([run(5000, managed=3000)] * 2, (6656, 512), id="what Spark manages is live"),
        pytest.param([run(7000)] * 2, (8192, 512), id="a full heap stays"),
        pytest.param([run(7000, 2000)] * 2, None, id="nothing to take away"),
        pytest.param([run(outside=0, resident=0)] * 2, (1024, 2048), id="no resident size"),
        pytest.param([run(), run(unmeasured=200)], None, id="its end was not measured"),
        pytest.param([run(), run(busy=0)], None, id="no task was seen"),
        pytest.param([run(), run(state="failed")], None, id="a failure doesn't count"),
        pytest.param([run(2000), *[run()] * 10], (1024, 512), id="old runs are forgotten"),
        pytest.param(
            [run(), run(), run(size=replace(DECLARED, heap=16384))], None, id="a new declared size"
        ),
        pytest.param(
            [run(outside=1200, size=replace(DECLARED, other=1024))] * 2,
            (1024, 512),
            id="memory for Python is not overhead",
        ),
        pytest.param(
            [run(), out_of_heap(size=SMALL, declared=DECLARED), *[run()] * 12],
            (2048, 1024),
            id="a shortage outlasts the runs",
        ),
        pytest.param(
            [run(), run(size=SMALL, declared=DECLARED, failures={"OOMKilled": 1})],
            (2048, 1024),
            id="a shortage that the job survived",
        ),
        pytest.param(
            [
                *[run()] * 2,
                run(size=SMALL, declared=DECLARED, state="failed", reason="PodExceedsReservation"),
            ],
            None,
            id="the application sets its own size",
        ),
    ],
)
def test_what_autosize_reserves(runs, expected):
    assert reserved(*runs) == expected


@given(st.lists(st.tuples(*[st.integers(1, 20_000)] * 3), min_size=2, max_size=12))
def test_it_is_never_more_than_declared_nor_less_than_spark_managed(peaks):
    heap, overhead = reserved(*(run(*each) for each in peaks)) or (8192, 2048)

    assert min(8192, max(managed for *_, managed in peaks[-10:])) <= heap <= 8192
    assert min(2048, max(outside for _, outside, _ in peaks[-10:])) <= overhead <= 2048


@pytest.mark.parametrize(
    ("ended", "fault", "expected"),
    [
        (out_of_heap(size=SMALL, declared=DECLARED), "application", True),
        (out_of_heap(size=SMALL, declared=DECLARED), "infrastructure", True),
        (out_of_heap(), "application", False),
        (run(size=SMALL, declared=DECLARED, state="failed"), "application", False),
        (run(size=SMALL, declared=DECLARED, failures={"OOMKilled": 1}), "application", True),
        (run(size=SMALL, declared=DECLARED, failures={"OOMKilled": 1}), "infrastructure", False),
        (run(size=SMALL, declared=DECLARED, failures={"OOMKilled": 1}), None, False),
    ],
)
def test_which_failures_get_a_second_run(ended, fault, expected):
    verdict = Verdict(fault=fault, reason="Error", message="")

    assert sizing.failed_for_its_reduction(ended, verdict) is expected


@pytest.mark.parametrize(
    ("ended", "expected"),
    [
        (
            run(),
            [
                "The executor is far too large: it reserves 10Gi, and used at most 1.17Gi. Use "
                'executor={"memory": "1024m", "memory_overhead": "512m"} or autosize=True, to '
                "free 34Gi of quota"
            ],
        ),
        (run(6500, 1500), []),
        (run(7800, 1000), []),
        (
            run(7800, 1000, gc_share=0.2),
            [
                "The executor's heap was close to its limit: 7.62Gi of 8Gi. Use "
                'executor={"memory": "12288m"}'
            ],
        ),
        (
            run(6500, 3000),
            [
                "The executor's container was close to its limit: 9.28Gi of 10Gi. Use "
                'executor={"memory_overhead": "3776m"}'
            ],
        ),
        (
            run(6500, 1500, busy=0.1, count=20),
            [
                "The executors' cores ran tasks for only 10% of the time. Use "
                'executor={"instances": 3} in place of 20, or dynamic allocation'
            ],
        ),
        (run(6500, 1500, busy=0.1, count=20, seconds_held=60), []),
        (run(size=SMALL, declared=DECLARED), []),
        (run(unmeasured=200), []),
    ],
)
def test_advice(ended, expected):
    assert sizing.advise(ended, after(ended)) == expected


def test_a_small_run_of_a_job_that_is_sometimes_large_gets_no_advice():
    assert sizing.advise(run(), after(run(7000, 1500), run())) == []


def test_merging_the_same_runs_again_changes_nothing():
    recent = after(run(), out_of_heap(size=SMALL, declared=DECLARED), run(900))

    assert recent.merged(recent) == recent == RecentRuns(**recent.model_dump(mode="json"))
    assert (recent.usual_seconds, len(recent.shortages)) == ((600, 600), 1)


def test_a_run_that_used_up_its_time_gets_no_second_run():
    ended = run(size=SMALL, declared=DECLARED, failures={"OOMKilled": 1})
    verdict = Verdict(fault="application", reason="MaximumExecutionTimeExceeded", message="")

    assert not sizing.failed_for_its_reduction(ended, verdict)
