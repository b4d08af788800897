"""Runs of thousands of pods: their record fits, and their events share decisions."""

import json
import random
import uuid
from dataclasses import replace

import pytest

from airflow_provider_kueue.kueue import well_known
from airflow_provider_kueue.kueue.pod_sets import MOST_PODS
from airflow_provider_kueue.kueue.roles import Growth
from airflow_provider_kueue.lifecycle import runner
from airflow_provider_kueue.reconcile import growth
from airflow_provider_kueue.state.packing import pack, unpack
from airflow_provider_kueue.state.record import Member, Record, Seat
from tests.support.puppets import driver, workers
from tests.support.scenes import DRIVER, SHAPE, Scene
from tests.support.world import is_live

LONGEST_PREFIX = f"{'p' * 237}-exec"  # that Spark accepts
ROOM = 240 * 1024
"""What the plan and the measurement leave."""


def full_record():
    """Each pod is on quota of its own, started at another time, and is being deleted."""
    luck, record = random.Random(0), Record(members=[Member(role="driver")])

    def uid():
        return str(uuid.UUID(int=luck.getrandbits(128)))

    for number in range(MOST_PODS):
        since, name = 1_800_000_000 + luck.randrange(86400), f"{LONGEST_PREFIX}-{number * 3}"
        ended_at = 1_800_090_000 + luck.randrange(120)
        record.seats[uid()] = Seat(pod=name, role="a", since=since, growth=uid(), ended_at=ended_at)
    record.dismissed = luck.sample(list(record.seats), MOST_PODS)
    for number in range(50):
        record.add_event("warning", f"{uid()} failed: " + "so it goes " * 150, at=number / 7)
    return record


def test_the_fullest_record_fits_and_reads_back_whole():
    record = full_record()

    text = record.dump(ROOM)

    assert len(text) < ROOM
    assert Record(**unpack(json.loads(text))) == record


@pytest.mark.parametrize(
    "text", ["\0", "\0007", '"', "é\n", str(uuid.UUID(int=5)), f'"{uuid.UUID(int=5)}"']
)
def test_packing_keeps_any_text(text):
    record = Record(members=[Member(role="driver", uid=text)], dismissed=[text])
    record.add_event("note", text, at=0.5)

    assert Record(**unpack(json.loads(pack(record.model_dump(mode="json"))))) == record


def spawn(scene, count, first=0):
    names = [f"{LONGEST_PREFIX}-{number}" for number in range(first, first + count)]
    return [scene.spawn(scene.ref.name, SHAPE, name) for name in names]


def catch_up(scene):
    scene.after()
    return scene.after(1.5)


def admit_growth(scene):
    catch_up(scene)
    catch_up(scene)
    for name in list(filter(scene.can_admit, scene.workloads)):
        scene.admit(name, seconds_later=0)
    return catch_up(scene)


def test_the_largest_run_grows_to_its_limit_and_is_queued_again_after_an_eviction(monkeypatch):
    monkeypatch.setattr(growth, "_MOST_PENDING", MOST_PODS)  # in one batch, for speed
    role = workers(SHAPE, 3500, growth=Growth())
    scene = Scene(role, timeouts={"worker_startup": None}).running()
    spawn(scene, MOST_PODS + 300)

    assert len(admit_growth(scene).seats) == MOST_PODS - 1
    live = [name for name, pod in scene.pods.items() if is_live(pod)]
    assert len(live) == MOST_PODS - 1

    scene.set_conditions("run", Evicted="Preempted")
    assert catch_up(scene).evicting
    assert scene.admitted_count("worker") >= 3500
    scene.exit(DRIVER, 143)
    catch_up(scene)
    record = catch_up(scene)
    assert (record.verdict, record.attempt, list(scene.workloads)) == (None, 2, ["run"])


def test_growth_stops_before_the_record_is_full(monkeypatch):
    monkeypatch.setattr(growth, "MOST_PLAIN_SEATS", 1)
    scene = Scene(workers(SHAPE, 1, growth=Growth())).running("reserved")
    others = {"others": "x" * 220 * 1024}
    scene.patch("workloads", "run", {"metadata": {"annotations": others}})

    assert scene.grow("one-more") == "run"


@pytest.fixture
def decisions(monkeypatch):
    made, decide = [], runner.decide
    monkeypatch.setattr(runner, "decide", lambda *it: made.append(it) or decide(*it))
    return made


def test_a_large_runs_workers_share_a_decision_but_its_driver_waits_for_none(decisions):
    scene = Scene(workers(SHAPE, 400)).running()
    names = spawn(scene, 400)
    catch_up(scene)
    decisions.clear()

    for name in names[:50]:
        scene.start(name)
        scene.after(0.01)

    assert 1 <= len(decisions) <= 10
    scene.exit(DRIVER, 0)
    assert scene.after().verdict.succeeded


@pytest.mark.parametrize(
    ("change", "is_news"),
    [
        ({"metadata": {"annotations": {"network": "up"}}}, False),
        ({"status": {"podIP": "10.0.0.1"}}, False),
        ({"metadata": {"labels": {well_known.ROLE: "other"}}}, True),
        ({"status": {"conditions": [{"type": "Ready", "status": "False"}]}}, True),
    ],
)
def test_only_news_of_a_pod_costs_a_decision(decisions, change, is_news):
    scene = Scene(workers(SHAPE, 1)).running("worker")
    decisions.clear()

    scene.patch("pods", "worker", change)
    scene.after()

    assert bool(decisions) == is_news


def test_a_pod_that_started_in_time_is_not_failed_while_its_event_is_held_back():
    scene = Scene(workers(SHAPE, 400), timeouts={"worker_startup": 10}).running()
    names = spawn(scene, 400)
    catch_up(scene)
    scene.after(8.45)
    for name in names:
        scene.start(name)
    scene.after()

    assert scene.after(0.07).verdict is None


def test_a_run_of_an_earlier_release_stays_readable_to_it(monkeypatch):
    monkeypatch.setattr(growth, "MOST_PLAIN_SEATS", 3)
    scene = Scene(workers(SHAPE, 1, growth=Growth()))
    plan = json.loads(scene.workloads["run"]["metadata"]["annotations"][well_known.PLAN])
    del plan["reads_all_records"]
    scene.patch(
        "workloads", "run", {"metadata": {"annotations": {well_known.PLAN: json.dumps(plan)}}}
    )

    assert scene.running("reserved").grow("one-more") == "run"
    scene.delete("pods", "one-more")
    for name in ("reserved", DRIVER):
        scene.exit(name, 0)
    scene.after()

    record = json.loads(scene.workloads["run"]["metadata"]["annotations"][well_known.RECORD])
    assert record["verdict"]["reason"] == "Succeeded"


def test_the_largest_fixed_group_can_be_submitted():
    members = replace(driver(SHAPE), name="m" * 63, lead=False, count=MOST_PODS // 2 - 1)

    assert len(Scene(members).record.members) == MOST_PODS // 2
