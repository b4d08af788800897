"""The parts of the benchmarks that judge: they must be able to say no."""

import json

from benchmarks.measures.airflow import is_own
from benchmarks.results import compare, percentile, save, table
from benchmarks.rig.attempts import Attempts


def test_a_percentile_is_one_of_the_samples():
    samples = list(range(60, 0, -1))
    assert (percentile(samples, 50), percentile(samples, 95)) == (30, 57)


def test_the_table_says_which_targets_are_missed():
    figures = {"submit_cpu": {"ours": 0.5, "peer": 8}, "makespan": {"ours": 106, "peer": 100}}
    rows = [[cell.strip() for cell in row.split("|")] for row in table(figures).splitlines()[2:]]
    assert [(row[1], row[5], *row[7:9]) for row in rows] == [
        ("`submit_cpu`", "1/16", "1/10", "met"),
        ("`makespan`", "1.06", "1.05", "**missed**"),
    ]


def test_the_spread_is_that_of_the_ratios_of_the_samples_thirds():
    figures = compare({"ours": [1, 1, 4, 4, 3, 3], "peer": [2, 2, 2, 2, 3, 3]})
    assert figures == {"ours": 3, "peer": 2, "spread": [0.5, 2]}


def test_a_side_that_fails_costs_the_other_nothing_and_its_error_is_short():
    def time_out():
        raise TimeoutError("trigger " * 20_000)

    attempts = Attempts()
    samples = attempts.rounds("notice", 3, {"ours": lambda: 0.1, "peer": time_out})

    row = table({"finish_notice": compare(samples)}).splitlines()[2].split("|")
    assert [cell.strip() for cell in (*row[3:5], row[8])] == ["0.1", "failed", "unknown"]
    assert list(attempts.failures) == ["notice, peer"]
    assert attempts.failures["notice, peer"].startswith("TimeoutError at test_reporting.py")
    assert len(attempts.failures["notice, peer"]) < 700


def test_only_keys_with_targets_go_into_the_results(tmp_path):
    save({"makespan": {"ours": 1, "peer": 2}, "scale": []}, tmp_path)
    assert json.loads((tmp_path / "results.json").read_text()) == {
        "makespan": {"ours": 1, "peer": 2}
    }


def test_a_log_with_another_tasks_line_is_not_its_own():
    def log(*events):
        return "\n".join(json.dumps({"event": event}) for event in events)

    waiting, ended = "Waiting in queue main", "Failed (WorkloadDeleted). Workload job-crowd-a"
    assert is_own(log(waiting, ended), "job-crowd-a")
    assert is_own(log(waiting, f"{waiting}: another reason", ended), "job-crowd-a")
    assert not is_own(log(waiting, ended), "job-crowd-b")
    assert not is_own(log(waiting, waiting, ended), "job-crowd-a")
