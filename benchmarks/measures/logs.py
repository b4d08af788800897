"""A driver that prints 100 MB, while other jobs are admitted. The cluster is fake."""

import re
import time
from collections import Counter
from dataclasses import asdict
from pathlib import Path

from benchmarks.measures.scale import MIB, start_runs, warm_up
from benchmarks.results import Figures, percentile
from benchmarks.rig import jobs
from benchmarks.rig.fake_cluster import FakeCluster
from benchmarks.rig.fake_logs import FILLER, LINE_BYTES, Flood
from benchmarks.rig.site import Site
from benchmarks.rig.triggerer import Triggerer

_BYTES = 100_000_000
_QUIET_ADMISSIONS = 20
_MOST_ADMISSIONS = 300


def measure(site: Site) -> Figures:
    lines = site.scaled(_BYTES) // LINE_BYTES
    return {
        "log_of_many_lines": _follow(site, Flood(lines, endless=False)),
        "log_of_one_line": _follow(site, Flood(lines, endless=True)),
    }


def _follow(site: Site, flood: Flood) -> Figures:
    folder, others = site.folder(), [jobs.job_name(each) for each in range(_MOST_ADMISSIONS)]
    with FakeCluster(folder) as cluster, Triggerer(cluster.kubeconfig, folder) as triggerer:
        warm_up(cluster, triggerer)
        cluster.call("submit", ["loud", *others], 0)
        cluster.call("flood", "loud", flood)
        start_runs(triggerer, ["loud", *others])
        triggerer.settle()
        quiet = [cluster.call("time_ungating", name) for name in others[:_QUIET_ADMISSIONS]]
        triggerer.time_the_loop()
        before, flooded = triggerer.usage(), []
        cluster.call("admit", ["loud"])
        for name in others[_QUIET_ADMISSIONS:]:
            flooded.append(cluster.call("time_ungating", name))
            time.sleep(0.1)
            if triggerer.usage().waiting == len(others):
                break
        ended = triggerer.successes(but=len(others))["loud"]
        after = triggerer.usage()
    return {
        "megabytes": flood.lines * LINE_BYTES / 1e6,
        "seconds": ended - before.at,
        "peak_memory_growth_mib": (after.peak_memory_bytes - before.memory_bytes) / MIB,
        **asdict(after.blocks),
        "ungate_p95_quiet": percentile(quiet, 95),
        "ungate_p95_flooded": percentile(flooded, 95),
        **_audit(triggerer.log, flood),
    }


def _audit(log: Path, flood: Flood) -> dict[str, int]:
    with log.open() as lines:
        if flood.endless:
            surplus = sum(line.count(FILLER) for line in lines) - flood.lines * LINE_BYTES
            return {"bytes_lost": max(0, -surplus), "bytes_repeated": max(0, surplus)}
        seen = Counter(int(each) for line in lines for each in re.findall(r"\] line (\d+) ", line))
    return {
        "lines_lost": sum(number not in seen for number in range(flood.lines)),
        "lines_repeated": seen.total() - len(seen),
    }
