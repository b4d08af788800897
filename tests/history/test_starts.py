"""Playing a queue forward."""

import math
import time
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_provider_kueue.history.starts import Holder, QueueState, Waiter, waits
from airflow_provider_kueue.status.estimates import StartEstimate

NEVER = math.inf


def cpu(amount, flavor="a"):
    return {(flavor, "cpu"): amount}


def holder(amount, *usual, held_for=0, flavor="a"):
    return Holder(cpu(amount, flavor), held_for, usual)


def waiter(amount, *usual, flavors="a"):
    return Waiter([[cpu(amount, flavor) for flavor in flavors]], usual)


def queue(holders, waiters, *, free=0, others=0, strict=False):
    return QueueState(cpu(free), cpu(others) if others else {}, holders, waiters, strict)


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        pytest.param(queue([holder(1, 1000, held_for=400)], [waiter(1)]), [600], id="time left"),
        pytest.param(
            queue([holder(1, 100, 1000, held_for=400)], [waiter(1)]), [600], id="past a short run"
        ),
        pytest.param(
            queue([holder(1, 100)], [waiter(1, 1000), waiter(1, 9), waiter(1)]),
            [100, 1100, 1110],
            id="in turn",
        ),
        pytest.param(
            queue([holder(1, 100), holder(1, 1000)], [waiter(2, 500), waiter(1, 50)]),
            [1000, 100],
            id="a small one passes",
        ),
        pytest.param(
            queue([holder(1, 100), holder(1, 1000)], [waiter(2, 500), waiter(1, 50)], strict=True),
            [1000, 1500],
            id="but not in StrictFIFO",
        ),
        pytest.param(
            queue([holder(1, 0.2), holder(1, 0.6)], [waiter(2, 500), waiter(1, 50)]),
            [1.2, 500],
            id="nor if both end before Kueue looks",
        ),
        pytest.param(
            queue(
                [holder(1, 1000), holder(1, 100, flavor="b")],
                [waiter(1, 50), waiter(1, 50, flavors="ab")],
            ),
            [1000, 100],
            id="a second flavor",
        ),
        pytest.param(queue([holder(1)], [waiter(1)]), [NEVER], id="a first run holds the quota"),
        pytest.param(
            queue([holder(1, 100)], [waiter(1), waiter(1)]), [100, NEVER], id="one waits ahead"
        ),
        pytest.param(queue([holder(1, 100, held_for=201)], [waiter(1)]), [NEVER], id="overdue"),
        pytest.param(queue([], [waiter(1)], others=1), [NEVER], id="held by others"),
        pytest.param(queue([holder(1, 9)], [waiter(2), waiter(1)]), [NEVER, 10], id="too large"),
        pytest.param(queue([], [waiter(1)], free=1), [0], id="it fits"),
    ],
)
def test_the_likely_wait(state, expected):
    assert [each.likely for each in waits(state)] == pytest.approx(expected, rel=0.15)


def test_the_range_follows_the_spread_of_the_recent_runs():
    (steady,) = waits(queue([holder(1, 1000, 1000)], [waiter(1)]))
    (varied,) = waits(queue([holder(1, 500, 1000, 1500)], [waiter(1)]))

    assert varied.shortest < 600 < steady.shortest < 1000 < steady.longest < 1300 < varied.longest


def test_small_runs_that_keep_coming_delay_a_large_one():
    state = queue(
        [holder(1, *[100] * 9), holder(1, *[400] * 9)], [waiter(2), waiter(1, *[200] * 9)]
    )

    (alone, _), (passed, _) = waits(state), waits(replace(state, seconds_between_waiters=1))

    assert alone.longest < 450 < passed.longest


@pytest.mark.parametrize(
    "state",
    [
        queue([holder(1), holder(1, 1000)], [waiter(1)]),
        queue([holder(1, 1000)], [waiter(1)], others=1),
    ],
)
def test_what_has_no_known_end_may_end_at_once(state):
    (wait,) = waits(state)

    assert wait.shortest <= 1
    assert 1000 < wait.longest < 1301


jobs = st.lists(st.tuples(st.integers(1, 4), st.floats(1, 1000)), min_size=1, max_size=8)


@given(jobs, jobs, st.booleans())
def test_no_wait_is_longer_than_running_all_the_others_in_turn(running, waiting, strict):
    holders, waiters = [holder(*it) for it in running], [waiter(*it) for it in waiting]
    in_turn = sum(1.3 * seconds + 1 for _, seconds in running + waiting)

    found = waits(queue(holders, waiters, free=3, strict=strict))

    assert all(0 <= it.shortest <= it.likely <= it.longest <= in_turn for it in found)
    assert not strict or [it.likely for it in found] == sorted(it.likely for it in found)


@pytest.mark.parametrize(
    ("earliest", "latest", "text"),
    [
        (-30, -10, "likely within 5s"),
        (2, 42, "likely within 45s"),
        (22, 23, "likely in 20s to 25s"),
        (190, 290, "likely in 3m to 5m"),
        (3000, 5000, "likely in 49m to 1h24m"),
    ],
)
def test_an_estimate_in_words(earliest, latest, text):
    now = time.time() - 0.01

    assert str(StartEstimate(earliest=now + earliest, latest=now + latest)) == text
