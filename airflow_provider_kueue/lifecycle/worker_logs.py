"""Puts the last lines of a run's executors, or other workers, into the task's log.

Spark deletes its executors before its driver exits, so by the time of the verdict their logs have
gone. Those of a few are therefore kept beforehand: of the pods on which a task has just failed,
and of a sample of the others.
"""

import asyncio
import time
from collections.abc import Coroutine
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from airflow_provider_kueue.jobs.spark.log_lines import (
    EXECUTOR_ID_LABEL,
    JVM_FRAME,
    executor_of_lost_task,
)
from airflow_provider_kueue.kube.errors import ClusterError
from airflow_provider_kueue.kube.pacing import RateLimit
from airflow_provider_kueue.kube.pods import Ending, Pod
from airflow_provider_kueue.kueue.well_known import role_of
from airflow_provider_kueue.lifecycle.cluster import Cluster
from airflow_provider_kueue.lifecycle.log_copy import LogSource, wait_for_turn, write_group
from airflow_provider_kueue.lifecycle.log_tail import TAIL_BYTES, LogTail
from airflow_provider_kueue.lifecycle.masking import Masks, RunMasks
from airflow_provider_kueue.lifecycle.progress_log import Log
from airflow_provider_kueue.reconcile.view import View
from airflow_provider_kueue.state.run import RunWorkload

# For one run.
MOST_FAILED = 5
SAMPLE_SIZE = {"on_failure": 2, "always": 10}
MOST_SUSPECTS = 3
_MOST_SAMPLED = {"on_failure": 30, "always": 10}
_PAUSE_AFTER_DELETION = 10
_SUSPECT_READS_AT_ONCE, _SUSPECT_READ_INTERVAL = 10, 6
# For all the runs of a process that use one connection.
MOST_STREAMS = 100
_MOST_READS = 16

_STREAM_END_TIMEOUT = 1.5
_END_TIMEOUT = 5.0
_LONGEST_END_WAIT = 0.5
_SHORT_BYTES = 2 * 1024
# A termination message of this size may be the end of a longer text.
_CUT_MESSAGE_BYTES = 2048


@dataclass
class _Limits:
    streams: int = 0
    reads: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_MOST_READS))


_limits: WeakKeyDictionary[Cluster, _Limits] = WeakKeyDictionary()


@dataclass(eq=False)
class _Worker:
    uid: str
    source: LogSource
    tail: LogTail
    ending: Ending | None = None
    masks: Masks | ClusterError | None = None
    following: asyncio.Task[None] | None = None
    had_failed_task: bool = False
    has_last_lines: bool = False


class WorkerLogs:
    """For every pod of a run but its main one. It acts on nothing, and makes no decision wait."""

    def __init__(
        self, cluster: Cluster, view: View, masks: RunMasks, log: Log, *, is_live: bool
    ) -> None:
        """Unless `is_live`, the runner stays only briefly, so it follows no pod."""
        assert view.workload
        self._cluster = cluster
        self._view = view
        self._masks = masks
        self._log = log
        self._is_live = is_live
        self._mode = view.workload.plan.policy.executor_logs
        self._roles = view.workload.plan.roles
        self._limits = _limits.setdefault(cluster, _Limits())
        self._attempt = view.workload.record.attempt
        self._main_pods: set[str | None] = set()
        self._ended: set[str] = set()
        self._shown: set[str] = set()
        self._failed = self._sampled = 0
        self._last_deletion = 0.0
        self._sample: dict[str, _Worker] = {}
        """The pods of the sample that still run."""
        self._kept: dict[str, _Worker] = {}
        """Those that have ended, for as long as the run may yet fail."""
        self._suspects: dict[str, _Worker] = {}
        """The pods on which a task has failed, the latest last."""
        self._suspect_reads = RateLimit(1 / _SUSPECT_READ_INTERVAL)
        self._tasks: set[asyncio.Task[object]] = set()
        self._streams: set[asyncio.Task[None]] = set()
        self._unwritten: list[_Worker] = []

    def update(self, workload: RunWorkload) -> None:
        """Call it before each decision, which may forget the pods that have ended."""
        if self._mode == "never":
            return
        record, view = workload.record, self._view
        if record.attempt != self._attempt:
            self._attempt, self._kept, self._suspects = record.attempt, {}, {}
        self._main_pods.add(workload.main_member.uid)
        self._ended &= record.seats.keys() | view.pods.keys()
        # Once we stop the pods, how they end says nothing about them.
        is_stopping = bool(record.verdict or record.evicting)
        for uid, seat in record.seats.items():
            if uid in self._main_pods or uid in self._ended or not view.knows(uid):
                continue
            pod = view.pods.get(uid)
            ending = view.ending(uid, workload.plan.roles[seat.role].container)
            if pod and uid not in self._sample and self._has_room_for(pod):
                self._add_to_sample(self._worker(uid, pod.name, seat.role), is_running=not ending)
            if ending:
                self._on_ending(self._worker(uid, seat.pod, seat.role), ending, is_stopping)
        # Another runner may have freed a seat before this one saw its pod end.
        for uid, worker in list(self._sample.items()):
            if ending := view.ending(uid, worker.source.container):
                self._on_ending(worker, ending, is_stopping)

    def see_driver_line(self, line: bytes) -> None:
        """An executor outlives a task that fails on it, so only its driver can point to it."""
        executor = executor_of_lost_task(line) if self._mode != "never" else None
        most_reserved = _SUSPECT_READS_AT_ONCE * _SUSPECT_READ_INTERVAL
        if executor is None or self._suspect_reads.reserved_for > most_reserved:
            return
        pods = self._view.pods.values()
        pod = next((it for it in pods if it.labels.get(EXECUTOR_ID_LABEL) == executor), None)
        if pod and pod.uid not in self._shown and role_of(pod) in self._roles:
            worker = self._worker(pod.uid, pod.name, role_of(pod))
            worker.had_failed_task = True
            self._suspects.pop(pod.uid, None)
            _add_bounded(self._suspects, worker, MOST_SUSPECTS)
            self._suspect_reads.reserve(1)
            self._start(self._read(worker))

    async def drain(self, *, has_failed: bool) -> None:
        """The run is over, and its quota is back."""
        if self._mode == "always" or (self._mode == "on_failure" and has_failed):
            others = self._suspects | self._kept | self._sample
            for pod in self._unseen_pods(others):
                others[pod.uid] = self._worker(pod.uid, pod.name, role_of(pod))
            for worker in others.values():
                self._unwritten.append(worker)
                if worker.ending is None:
                    self._start(self._read_the_end(worker))
        if self._tasks and self._unwritten:
            await asyncio.wait(self._tasks, timeout=_END_TIMEOUT)
        self.stop()
        if self._unwritten:
            for worker in self._unwritten:
                self._write(worker, self._text_of(worker), is_reserved=False)
            # Airflow closes a trigger's log when the trigger ends, without what is on its way.
            await asyncio.sleep(min(self._cluster.log_rate.reserved_for, _LONGEST_END_WAIT))

    def stop(self) -> None:
        for task in [*self._tasks, *self._streams]:
            task.cancel()

    def _has_room_for(self, pod: Pod) -> bool:
        is_full = len(self._sample) >= SAMPLE_SIZE[self._mode]
        if not pod.running_since or is_full or self._sampled >= _MOST_SAMPLED[self._mode]:
            return False
        # A driver deletes all its workers at once, so the one that took the place would be next.
        is_new = pod.running_since >= self._last_deletion - 1
        return is_new or time.time() > self._last_deletion + _PAUSE_AFTER_DELETION

    def _unseen_pods(self, chosen: dict[str, _Worker]) -> list[Pod]:
        """They fill up the sample of a runner that came after the pods had ended."""
        taken = self._main_pods | self._shown | chosen.keys()
        pods = [
            pod
            for pod in self._view.pods.values()
            if pod.running_since and pod.uid not in taken and role_of(pod) in self._roles
        ]
        return pods[: max(0, SAMPLE_SIZE[self._mode] - self._sampled)]

    def _worker(self, uid: str, name: str, role: str) -> _Worker:
        if known := self._sample.get(uid) or self._suspects.get(uid) or self._kept.get(uid):
            return known
        pod, container = self._view.pods.get(uid), self._roles[role].container
        container = pod.main_container(container) if pod else container
        source = LogSource(self._view.ref.namespace, name, container, role)
        return _Worker(uid, source, LogTail(self._cluster, source))

    def _add_to_sample(self, worker: _Worker, *, is_running: bool) -> None:
        self._sample[worker.uid] = worker
        self._sampled += 1
        if is_running and self._is_live and self._limits.streams < MOST_STREAMS:
            self._limits.streams += 1
            worker.following = asyncio.create_task(self._follow(worker))
            self._streams.add(worker.following)
            worker.following.add_done_callback(self._on_stream_end)

    def _on_stream_end(self, task: asyncio.Task[None]) -> None:
        self._streams.discard(task)
        self._limits.streams -= 1

    def _on_ending(self, worker: _Worker, ending: Ending, is_stopping: bool) -> None:
        uid, worker.ending = worker.uid, ending
        self._ended.add(uid)
        has_failed = ending.how != "deleted" and not ending.succeeded and not is_stopping
        self._failed += has_failed
        if not has_failed:
            self._last_deletion = time.time()
        elif self._failed == MOST_FAILED + 1:
            self._log.warning("The output of more than %d pods that fail is left out", MOST_FAILED)
        was_sampled = self._sample.pop(uid, None) is not None
        if (has_failed and self._failed <= MOST_FAILED) or (was_sampled and self._mode == "always"):
            self._suspects.pop(uid, None)
            self._shown.add(uid)
            self._unwritten.append(worker)
            self._start(self._show(worker))
        elif was_sampled or uid in self._suspects:
            if was_sampled:
                _add_bounded(self._kept, worker, SAMPLE_SIZE[self._mode])
            self._start(self._read_the_end(worker))

    async def _follow(self, worker: _Worker) -> None:
        if await self._find_masks(worker):
            await worker.tail.follow()

    async def _read(self, worker: _Worker) -> bool:
        async def read() -> bool:
            async with self._limits.reads:
                return await worker.tail.read()

        # Neither waits for the other, as the pod may be about to go.
        was_read, _ = await asyncio.gather(read(), self._find_masks(worker))
        return was_read

    async def _read_the_end(self, worker: _Worker) -> None:
        was_read = worker.has_last_lines = await self._read(worker)
        if worker.following:
            # A pod that is being deleted may have more to say.
            if not was_read or (worker.ending and worker.ending.how == "deleted"):
                await asyncio.wait([worker.following], timeout=_STREAM_END_TIMEOUT)
            worker.following.cancel()

    async def _find_masks(self, worker: _Worker) -> bool:
        if worker.masks is None:
            try:
                worker.masks = await self._masks.for_pod(worker.source.pod)
            except ClusterError as error:
                worker.masks = error
        return isinstance(worker.masks, Masks)

    async def _show(self, worker: _Worker) -> None:
        await self._read_the_end(worker)
        text = self._text_of(worker)
        await wait_for_turn(self._cluster.log_rate, text)
        self._unwritten.remove(worker)
        self._write(worker, text, is_reserved=True)

    def _text_of(self, worker: _Worker) -> str:
        if not isinstance(worker.masks, Masks):
            return ""
        # Many runs may end at once.
        is_pressed = self._cluster.log_rate.reserved_for > _LONGEST_END_WAIT
        lines = worker.tail.texts(worker.masks, _SHORT_BYTES if is_pressed else TAIL_BYTES)
        ending = worker.ending
        if ending and ending.exit_code:
            message = _message_lines(ending.message, worker.masks)
            # Under `FallbackToLogsOnError`, it only repeats the end of the log.
            if message and message[-1] not in lines:
                lines += ["Its termination message:", *message]
        return "\n".join(f"[{worker.source.label}] {line}" for line in lines)

    def _write(self, worker: _Worker, text: str, *, is_reserved: bool) -> None:
        pod = worker.source.pod
        if isinstance(worker.masks, ClusterError):
            self._log.warning("The output of %s is left out, as %s", pod, worker.masks)
        elif text:
            is_end = worker.has_last_lines or worker.tail.is_current
            title = f"{'The last' if is_end else 'Earlier'} lines of {pod}{_remark(worker)}"
            write_group(self._log, title, text, None if is_reserved else self._cluster.log_rate)

    def _start(self, work: Coroutine[None, None, object]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)


def _remark(worker: _Worker) -> str:
    if (ending := worker.ending) and ending.how == "disrupted":
        return f", which the cluster stopped ({ending.reason})"
    if ending and ending.exit_code:
        return f", which exited with code {ending.exit_code} ({ending.reason})"
    return ", on which a task failed" if worker.had_failed_task else ""


def _add_bounded(workers: dict[str, _Worker], worker: _Worker, most: int) -> None:
    workers[worker.uid] = worker
    if len(workers) > most:
        del workers[next(iter(workers))]


def _message_lines(message: str, masks: Masks) -> list[str]:
    """The kubelet keeps only the end of a long one, from any byte."""
    lines = masks.apply(message, starts_midway=True).splitlines()
    if len(message.encode(errors="replace")) >= _CUT_MESSAGE_BYTES:
        lines = lines[1:] or [lines[0].partition(" ")[2]]
    return [line for line in lines if line.strip() and not JVM_FRAME.fullmatch(line)]
