"""Lets the events of a large run's workers share a decision.

A decision costs in proportion to the run's pods. So the larger the run, the longer its workers'
events are held back. That is safe, because a view may always lag behind the cluster.
"""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Generic, TypeVar

from airflow_provider_kueue.kube.pods import Pod
from airflow_provider_kueue.kueue import well_known
from airflow_provider_kueue.reconcile.view import View
from airflow_provider_kueue.state.run import RunWorkload

# One second for 4,000 pods.
_SECONDS_PER_POD = 0.00025
_FEWEST_PODS = 256

Item = TypeVar("Item", Pod, RunWorkload)


class Batch(Generic[Item]):
    """The events of one watch, which reach the view in their order."""

    __slots__ = ("_changed", "_held", "_timer", "_view")

    def __init__(self, view: View, changed: asyncio.Event) -> None:
        self._view = view
        self._changed = changed
        self._held: list[Callable[[], bool]] = []
        self._timer: asyncio.TimerHandle | None = None

    def add(self, update: Callable[[Item], bool], item: Item) -> None:
        """`update` takes the item into the view, and says whether to decide again."""
        self._held.append(partial(update, item))
        size = len(self._view.pods)
        if size < _FEWEST_PODS or not _is_of_a_worker(item):
            self.deliver()
        elif self._timer is None:
            loop = asyncio.get_running_loop()
            self._timer = loop.call_later(size * _SECONDS_PER_POD, self.deliver)

    def deliver(self) -> bool:
        """Returns whether any event was held back."""
        if self._timer:
            self._timer.cancel()
        held, self._held, self._timer = self._held, [], None
        for update in held:
            if update():
                self._changed.set()
        return bool(held)


def _is_of_a_worker(item: Pod | RunWorkload) -> bool:
    return well_known.INDEX not in item.labels if isinstance(item, Pod) else bool(item.grown_pod)
