"""Takes a watch's events into a runner's view, and wakes the runner when they call for that.

A decision costs in proportion to the run's pods. So the larger the run, the longer its workers'
events are held back, to share one. That is safe, because a view may always lag behind the cluster.
"""

import asyncio
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from airflow_provider_kueue.kube.pods import Pod
from airflow_provider_kueue.kueue import well_known
from airflow_provider_kueue.reconcile.view import Channel, View
from airflow_provider_kueue.state.run import RunWorkload

# One second for 4,000 pods.
_SECONDS_PER_POD = 0.00025
_FEWEST_PODS = 256

Item = TypeVar("Item", Pod, RunWorkload)
Update = Callable[[View, Item], bool]


class Feed(Generic[Item]):
    """Its calls come from the shared watch's task, where a log line would reach no task.

    It is one object and not a `Listener`, as the garbage collector visits those of every run.
    """

    def __init__(
        self,
        view: View,
        wake: asyncio.Event,
        channel: Channel,
        see: Update[Item],
        lose: Update[Item],
    ) -> None:
        self.error: Exception | None = None
        """The watch's latest, for the runner to take."""
        self._view = view
        self._wake = wake
        self._channel: Channel = channel
        self._see: Update[Item] = see
        self._lose: Update[Item] = lose
        self._held: list[tuple[Update[Item], Item]] = []
        self._timer: asyncio.TimerHandle | None = None

    def changed(self, item: Item) -> None:
        self._add(self._see, item)

    def deleted(self, item: Item) -> None:
        self._add(self._lose, item)

    def on_error(self, error: Exception) -> None:
        self._view.outages.failed(self._channel, time.time())
        self.error = error
        self._wake.set()

    def caught_up(self) -> None:
        self.deliver()

    def recovered(self) -> None:
        self._view.outages.worked(self._channel, time.time())
        self._wake.set()

    def deliver(self) -> bool:
        """Returns whether any event had been held back."""
        if self._timer:
            self._timer.cancel()
        held, self._held, self._timer = self._held, [], None
        for update, item in held:
            if update(self._view, item):
                self._wake.set()
        return bool(held)

    def _add(self, update: Update[Item], item: Item) -> None:
        self._held.append((update, item))
        size = len(self._view.pods)
        if size < _FEWEST_PODS or not _is_of_a_worker(item):
            self.deliver()
        elif self._timer is None:
            loop = asyncio.get_running_loop()
            self._timer = loop.call_later(size * _SECONDS_PER_POD, self.deliver)


def _is_of_a_worker(item: Pod | RunWorkload) -> bool:
    return well_known.INDEX not in item.labels if isinstance(item, Pod) else bool(item.grown_pod)
