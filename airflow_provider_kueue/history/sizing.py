"""How much memory a job needs, going by its recent runs: for `autosize`, and as advice."""

import math
from collections.abc import Iterator
from dataclasses import replace

from airflow_provider_kueue.kube.pods import EVICTED_FOR_MEMORY, OOM_KILLED
from airflow_provider_kueue.kube.quantities import amount
from airflow_provider_kueue.kueue.roles import Memory, Reduction, RunSpec
from airflow_provider_kueue.reconcile.pod_exits import HEAP_EXIT
from airflow_provider_kueue.state.recent import MemoryUse, RecentRuns, Shortage, Success
from airflow_provider_kueue.state.record import Verdict
from airflow_provider_kueue.state.report import RoleSummary, Summary
from airflow_provider_kueue.state.usage import Measurement, Peaks

FEWEST_RUNS = 2
CLOSE_TO_LIMIT = "close to its limit"

_MIB = 2**20
_HEADROOM = 1.25
_STEP = 64
# A driver often needs most at its very end, when it collects results, which no sample sees.
_SMALLEST_HEAPS = {"driver": 1024, "executor": 512}
_SMALLEST_OVERHEAD = 384
# Spark keeps 300 MiB of a heap back, and by default manages 60% of the rest.
_SPARKS_RESERVE, _SPARKS_SHARE = 300, 0.6
# A JVM lets new objects fill 60% of its heap before it collects them, however few are live. So a
# peak between these shares says little, and the lower one is tried.
_LOW_PEAK, _HIGH_PEAK = 0.35, 0.75

_FAR_TOO_LARGE = 0.6
_NEARLY_FULL = 0.9
_MUCH_COLLECTING = 0.1
_IDLE_CORES, _WANTED_CORES = 0.25, 0.7
_LONG_ENOUGH_FOR_CORES = 120


def remember(run: Summary) -> RecentRuns:
    """What a run that is over adds to its task's recent runs."""
    succeeded = run.state == "succeeded" and run.seconds_held is not None
    success = Success(ended_at=run.ended_at, seconds=run.seconds_held or 0, memory=_use(run))
    return RecentRuns(successes=(success,) if succeeded else (), shortages=tuple(shortages(run)))


def roles_short_of_memory(summary: Summary) -> set[str]:
    """The roles that lost a pod to memory, whatever became of the run."""
    return {
        role.name
        for role in summary.roles
        if role.failures.keys() & {OOM_KILLED, EVICTED_FOR_MEMORY}
        or (role.memory and HEAP_EXIT in role.failures)
    }


def shortages(run: Summary) -> Iterator[Shortage]:
    """The reduced roles that were short of memory, or that the application made larger again."""
    is_enlarged = run.reason == "PodExceedsReservation"
    short = roles_short_of_memory(run)
    if is_enlarged or (run.cause and run.cause.is_lack_of_memory):
        named = run.cause and run.cause.role
        short |= {named} if named else {role.name for role in run.roles}
    for role in run.roles:
        if role.name in short and role.memory and role.declared_memory:
            size = role.memory
            doubled = replace(size, heap=2 * size.heap, overhead=2 * size.overhead)
            least = role.declared_memory if is_enlarged else doubled
            yield Shortage(
                ended_at=run.ended_at, role=role.name, declared=role.declared_memory, least=least
            )


def reductions(recent: RecentRuns, fewest_runs: int = FEWEST_RUNS) -> dict[str, Reduction]:
    """By role, for the memory that its latest run declared. Runs that declared another don't count,
    as whoever changed it knows something that they don't show."""
    latest = {role: use.declared for run in recent.successes for role, use in run.memory.items()}
    found = {}
    for role, declared in latest.items():
        uses = (run.memory.get(role) for run in recent.successes)
        sizes = [_needed(role, use) for use in uses if use and use.declared == declared]
        if len(sizes) < fewest_runs:
            continue
        sizes += [it.least for it in recent.shortages if (it.role, it.declared) == (role, declared)]
        heap, overhead = max(it.heap for it in sizes), max(it.overhead for it in sizes)
        reserved = replace(
            declared, heap=min(heap, declared.heap), overhead=min(overhead, declared.overhead)
        )
        if reserved != declared:
            found[role] = Reduction(declared=declared, reserved=reserved)
    return found


def failed_for_its_reduction(run: Summary, verdict: Verdict) -> bool:
    """An application that lost a pod to memory may fail later, and in any way."""
    is_out_of_time = verdict.reason == "MaximumExecutionTimeExceeded"
    if verdict.succeeded or verdict.cancelled or is_out_of_time or not any(shortages(run)):
        return False
    return verdict.fault != "infrastructure" or bool(run.cause and run.cause.is_lack_of_memory)


def describe_choice(spec: RunSpec, recent: RecentRuns, *, is_retry: bool) -> str:
    """What `autosize` has made of the job, and why."""
    reduced = [
        f"each {role.name} gets {_describe_size(role.memory)} in place of "
        f"{_describe_size(role.declared_memory)}"
        for role in spec.roles
        if role.memory and role.declared_memory
    ]
    measured = sum(bool(run.memory) for run in recent.successes)
    if reduced:
        return f"going by {measured} recent runs, {' and '.join(reduced)}"
    if is_retry:
        why = "only a task's first try is reduced"
    elif not spec.ui_port:
        why = "it can't be measured while Spark's UI is off or on a random port"
    elif measured < FEWEST_RUNS:
        why = f"only {measured} of the {FEWEST_RUNS} runs that it takes have been measured"
    else:
        why = "its recent runs needed that much, or declared another size"
    return f"the job keeps its declared size, as {why}"


def advise(run: Summary, recent: RecentRuns) -> list[str]:
    """For a run that has succeeded. `recent` includes it."""
    uses, smaller, advice = _use(run), reductions(recent, fewest_runs=1), []
    if not (uses and run.measurement):
        return []
    for role in (role for role in run.roles if role.name in uses and not role.declared_memory):
        use, reduction = uses[role.name], smaller.get(role.name)
        if warnings := list(_close_to_limit(role.name, use, run.measurement)):
            advice += warnings
        elif reduction and reduction.reserved.total <= _FAR_TOO_LARGE * use.declared.total:
            advice.append(_far_too_large(role, use.peaks, reduction))
    return [*advice, *_idle_cores(run, run.measurement)]


def _describe_size(memory: Memory) -> str:
    return f"{_amount(memory.total)} ({memory.heap}m heap, {memory.overhead}m overhead)"


def _use(run: Summary) -> dict[str, MemoryUse]:
    """Nothing unless Spark was seen at work, and until near the run's end."""
    measured, allowed = run.measurement, max(20, (run.seconds_held or 0) / 4)
    if not measured or not measured.task_seconds or measured.at < run.ended_at - allowed:
        return {}
    return {
        role.name: MemoryUse(
            declared=role.declared_memory or role.memory, reserved=role.memory, peaks=peaks
        )
        for role in run.roles
        if role.memory and (peaks := measured.peaks.get(role.name)) and peaks.heap
    }


def _needed(role: str, use: MemoryUse) -> Memory:
    """With headroom."""
    size, peaks = use.reserved, use.peaks
    heap = peaks.heap / _MIB
    if heap <= _HIGH_PEAK * size.heap:
        heap = min(heap, _LOW_PEAK * size.heap)
    heap = max(heap, _SPARKS_RESERVE + peaks.managed / _MIB / _SPARKS_SHARE)
    overhead = _overhead_for(use) if peaks.resident else use.declared.overhead
    smallest = _SMALLEST_HEAPS.get(role, size.heap)
    return replace(size, heap=max(smallest, _rounded(heap * _HEADROOM)), overhead=overhead)


def _overhead_for(use: MemoryUse) -> int:
    outside = use.peaks.outside_heap / _MIB * _HEADROOM
    return max(_SMALLEST_OVERHEAD, _rounded(outside - use.reserved.other))


def _close_to_limit(role: str, use: MemoryUse, measured: Measurement) -> Iterator[str]:
    size, peaks = use.reserved, use.peaks
    # A full heap may be full of garbage. Spark gives the time spent collecting only for tasks.
    collects_much = role == "driver" or measured.gc_share >= _MUCH_COLLECTING
    if peaks.heap >= _NEARLY_FULL * size.heap * _MIB and collects_much:
        yield (
            f"The {role}'s heap was {CLOSE_TO_LIMIT}: {_amount(peaks.heap / _MIB)} of "
            f"{_amount(size.heap)}. Use {_settings(role, memory=_rounded(size.heap * 1.5))}"
        )
    if peaks.resident >= _NEARLY_FULL * size.total * _MIB:
        overhead = max(_overhead_for(use), _rounded(size.overhead * _HEADROOM))
        yield (
            f"The {role}'s container was {CLOSE_TO_LIMIT}: {_amount(peaks.resident / _MIB)} of "
            f"{_amount(size.total)}. Use {_settings(role, memory_overhead=overhead)}"
        )


def _far_too_large(role: RoleSummary, peaks: Peaks, reduction: Reduction) -> str:
    declared, enough = reduction.declared, reduction.reserved
    used = _amount((peaks.resident or peaks.heap) / _MIB) + ("" if peaks.resident else " of heap")
    saved = _amount((declared.total - enough.total) * max(1, role.asked))
    settings = _settings(role.name, memory=enough.heap, memory_overhead=enough.overhead)
    return (
        f"The {role.name} is far too large: it reserves {_amount(declared.total)}, and used "
        f"at most {used}. Use {settings} or autosize=True, to free {saved} of quota"
    )


def _idle_cores(run: Summary, measured: Measurement) -> Iterator[str]:
    busy, is_long = measured.cores_busy, (run.seconds_held or 0) >= _LONG_ENOUGH_FOR_CORES
    count = next((role.asked for role in run.roles if role.name == "executor"), 0)
    if busy is not None and busy < _IDLE_CORES and is_long and count > 1:
        fewer = max(1, math.ceil(count * busy / _WANTED_CORES))
        yield (
            f"The executors' cores ran tasks for only {busy:.0%} of the time. Use "
            f'executor={{"instances": {fewer}}} in place of {count}, or dynamic allocation'
        )


def _settings(role: str, **mebibytes: int) -> str:
    fields = ", ".join(f'"{name}": "{size}m"' for name, size in mebibytes.items())
    return f"{role}={{{fields}}}"


def _rounded(mebibytes: float) -> int:
    return math.ceil(mebibytes / _STEP) * _STEP


def _amount(mebibytes: float) -> str:
    return amount("memory", int(mebibytes) * _MIB)
