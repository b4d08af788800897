import pytest

from tests.chaos.storm import run_storm


@pytest.mark.exclusive
def test_a_short_storm_does_no_harm(tenant):
    toll = run_storm(tenant, jobs=20, seed=1)

    assert not any(toll.harm.values()), toll
    assert toll.faults.keys() >= {"restart api server", "restart kueue", "preempt"}, toll
