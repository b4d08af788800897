"""A side that fails costs the benchmark no other figure."""

from benchmarks.results import compare, table
from benchmarks.rig.site import Site


def test_a_ratio_comes_with_its_spread():
    figures = {"gang_release": compare({"ours": [1, 2, 3], "peer": [2, 4, 2]})}

    assert "| 2 | 2 | 1.00 | 0.50 to 1.50 | 1.00 | met |" in " ".join(table(figures).split())


def test_a_failure_is_short_and_leaves_the_other_side_its_figure():
    site = Site.__new__(Site)
    site.failures = {}

    def time_out():
        raise TimeoutError("x" * 150_000)

    samples = site.rounds("gang", 3, {"peer": time_out, "ours": lambda: 0.5})

    assert "| 0.5 | failed |" in " ".join(table({"gang_release": compare(samples)}).split())
    assert list(site.failures) == ["gang, peer"]
    assert site.failures["gang, peer"].startswith("TimeoutError at ")
    assert len(site.failures["gang, peer"]) < 700
