"""The measures' targets, and the forms that their figures are shown in."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any, TypeVar

T = TypeVar("T")

_PARTS = 3

Figures = dict[str, Any]
"""By key. A key that has a target maps to `{"ours": ..., "peer": ...}`, less a side
that failed."""


@dataclass(frozen=True)
class Target:
    unit: str
    peer: str
    ratio: float
    """The most that ours may be, as a multiple of the peer's."""


_POD_TRIGGER = "KubernetesPodOperator's trigger"
_POD_INTEGRATION = "Kueue's pod integration"
TARGETS = {
    "idle_requests": Target("requests/min", _POD_TRIGGER, 1 / 1000),
    "idle_cpu": Target("CPU s/min", _POD_TRIGGER, 1 / 50),
    "idle_memory": Target("KiB/task", _POD_TRIGGER, 1 / 4),
    "submit_cpu": Target("CPU s", "spark-submit", 1 / 10),
    "ungate_latency": Target("s", _POD_INTEGRATION, 1),
    "gang_release": Target("s", "Kueue's pod group", 1),
    "quota_return": Target("s", _POD_INTEGRATION, 1),
    "finish_notice": Target("s", _POD_TRIGGER, 1 / 10),
    "dag_import": Target("s", "KubernetesPodOperator", 1 / 10),
    "makespan": Target("s", "No queue", 1.05),
    "makespan_queued": Target("s", _POD_INTEGRATION, 1.05),
    "pod_event": Target("CPU ms", "Runs of 20 executors", 2),
    "pod_replacement": Target("CPU ms", "Runs of 20 executors", 2),
    "session_step": Target("s", "The step as its own job", 1 / 10),
}


def percentile(samples: Sequence[float], percent: int) -> float:
    """By nearest rank, so it is always a value that was measured."""
    return sorted(samples)[math.ceil(len(samples) * percent / 100) - 1]


def by_key(sides: Mapping[str, Mapping[str, T]]) -> dict[str, dict[str, T]]:
    """From each side's figures by key to each key's figures by side."""
    keys = dict.fromkeys(key for figures in sides.values() for key in figures)
    return {key: {side: it[key] for side, it in sides.items() if key in it} for key in keys}


def compare(
    samples: Mapping[str, Sequence[float]], statistic: Callable[[Sequence[float]], float] = median
) -> Figures:
    """Each side's figure. The spread is the least and the greatest ratio among their thirds."""
    figures: Figures = {side: statistic(each) for side, each in samples.items() if each}
    ours, peer = samples.get("ours", ()), samples.get("peer", ())
    if min(len(ours), len(peer)) >= _PARTS:
        parts = zip(_parts(ours), _parts(peer), strict=True)
        ratios = [statistic(our) / statistic(their) for our, their in parts]
        figures["spread"] = [min(ratios), max(ratios)]
    return figures


def _parts(samples: Sequence[float]) -> list[Sequence[float]]:
    ends = (len(samples) * number // _PARTS for number in range(_PARTS + 1))
    return [samples[start:end] for start, end in pairwise(ends)]


def table(figures: Figures) -> str:
    """In Markdown."""
    headings = ["Key", "Unit", "Ours", "Peer", "Ratio", "Spread", "Target", "Result", "The peer"]
    rows = [headings, ["---"] * len(headings)]
    for key, target in TARGETS.items():
        if key not in figures:
            continue
        ours, peer = figures[key].get("ours"), figures[key].get("peer")
        amounts = ["failed" if it is None else f"{_rounded(it):,g}" for it in (ours, peer)]
        ratio, result = "", "unknown"
        if ours is not None and peer:
            ratio = _ratio(ours / peer)
            result = "met" if ours <= peer * target.ratio else "**missed**"
        spread = " to ".join(map(_ratio, figures[key].get("spread", ())))
        judged = [ratio, spread, _ratio(target.ratio), result]
        rows.append([f"`{key}`", target.unit, *amounts, *judged, target.peer])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def save(figures: Figures, folder: Path) -> None:
    """The keys that have targets go to results.json, and all else to details.json."""
    compared = {key: figures[key] for key in TARGETS if key in figures}
    details = {key: value for key, value in figures.items() if key not in TARGETS}
    (folder / "results.json").write_text(as_json(compared))
    (folder / "details.json").write_text(as_json(details))


def as_json(figures: Figures) -> str:
    short = json.loads(json.dumps(figures), parse_float=lambda text: _rounded(float(text), 4))
    return json.dumps(short, indent=2) + "\n"


def _rounded(amount: float, digits: int = 3) -> float:
    return float(f"{amount:.{digits}g}")


def _ratio(ratio: float) -> str:
    return f"1/{_rounded(1 / ratio):,g}" if 0 < ratio < 0.5 else f"{ratio:.2f}"
