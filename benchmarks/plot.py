"""The picture of how cost grows with the number of runs."""

from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.results import Figures
from benchmarks.rig.triggerer import WARNING_THRESHOLD

_GUIDE = {"color": "grey", "linestyle": "--", "linewidth": 1}
_PANELS = {
    "cpu_seconds": "CPU to pick up and start them (s)",
    "seconds": "Time to pick up and start them (s)",
    "memory_mib": "Memory added (MiB)",
    "cpu_ms_per_pod_event": "CPU for one pod event (ms)",
    "longest_block": "Longest block of the event loop (s)",
}


def draw(figures: Figures, path: Path) -> None:
    figure = Figure(figsize=(11, 6), layout="constrained")
    *panels, churn = figure.subplots(2, 3).flat
    runs = [point["runs"] for point in figures["scale"]]
    for panel, (key, title) in zip(panels, _PANELS.items(), strict=True):
        values = [point[key] for point in figures["scale"]]
        panel.plot(runs, values, marker="o")
        panel.set(title=title, xlabel="Runs held, a tenth with 20 executors each")
        if key == "longest_block":
            rest = [point["longest_block_less_collections"] for point in figures["scale"]]
            panel.plot(runs, rest, marker="o", label="Less garbage collection")
            panel.axhline(WARNING_THRESHOLD, label="Airflow's threshold", **_GUIDE)
        else:
            flat = key == "cpu_ms_per_pod_event"
            ends = [values[0]] * 2 if flat else [0, values[0] * runs[-1] / runs[0]]
            label = f"{'Constant' if flat else 'Linear'} from the smallest"
            panel.plot([0, runs[-1]], ends, label=label, **_GUIDE)
        panel.legend(frameon=False)
    finished = [point["finished"] for point in figures["churn"]]
    churn.plot(finished, [point["memory_mib"] for point in figures["churn"]], marker=".")
    churn.set(title="Resident memory (MiB)", xlabel="Runs finished")
    for panel in (*panels, churn):
        panel.set(xlim=(0, None), ylim=(0, panel.get_ylim()[1] * 1.15))
        panel.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=100)
