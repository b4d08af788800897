"""One list-and-watch, shared by everyone in the process who needs that kind in that namespace."""

import asyncio
import contextvars
import json
import random
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from airflow_provider_kueue.kube.api import Api
from airflow_provider_kueue.kube.errors import (
    ClusterError,
    ExpiredError,
    InterruptedStreamError,
    UnavailableError,
    error_for_status,
)
from airflow_provider_kueue.kube.objects import Json
from airflow_provider_kueue.kube.pacing import Backoff, LoopThrottle

# Most API servers send a bookmark every minute, so a longer silence may be a dead connection.
SILENCE = 90.0
# A watch that stays open for this long works, even if it has nothing to tell.
_WORKS_AFTER = 1.0
_LIFETIME = (300, 600)


class Watched(Protocol):
    @property
    def uid(self) -> str: ...
    @property
    def version(self) -> int: ...
    @property
    def run(self) -> str: ...


T = TypeVar("T", bound=Watched)


Event = TypeVar("Event", contravariant=True)


class Subscriber(Protocol[Event]):
    """Its methods must not block."""

    def changed(self, item: Event, /) -> None: ...
    def deleted(self, item: Event, /) -> None: ...

    def on_error(self, error: Exception, /) -> None:
        """Gets an UnavailableError while the watch keeps trying. Anything else is final: the watch
        has ended, or one of this run's own objects can't be read."""

    def caught_up(self) -> None:
        """Called when `changed` has been given all of a first complete list."""

    def recovered(self) -> None:
        """Called after `on_error`, when the watch works again."""


@dataclass(frozen=True, eq=False)
class Listener(Generic[T]):
    """A `Subscriber` made of functions."""

    changed: Callable[[T], None]
    deleted: Callable[[T], None]
    on_error: Callable[[Exception], None]
    caught_up: Callable[[], None] = lambda: None
    recovered: Callable[[], None] = lambda: None


class Watch(Generic[T]):
    """A cache of the objects that have a label, which tells each run's listeners of changes."""

    def __init__(self, api: Api, path: str, label: str, parse: Callable[[Json], T]) -> None:
        self._api = api
        self._path = path
        self._label = label
        self._parse = parse
        self._by_uid: dict[str, T] = {}
        self._by_run: dict[str, dict[str, T]] = {}
        self._listeners: dict[str | None, set[Subscriber[T]]] = {}
        self._task: asyncio.Task[None] | None = None
        self._listed = asyncio.Event()
        self._is_complete = False
        self._unreadable: dict[str, tuple[str, ClusterError]] = {}
        self._error: Exception | None = None
        self._backoff = Backoff()
        self._version = ""
        self._throttle = LoopThrottle()

    def get(self, uid: str) -> T | None:
        return self._by_uid.get(uid)

    def all(self) -> list[T]:
        return list(self._by_uid.values())

    def of_run(self, run: str) -> Mapping[str, T]:
        """By UID."""
        return self._by_run.get(run, {})

    @property
    def is_current(self) -> bool:
        return self._is_complete and self._error is None

    @contextmanager
    def subscribe(self, run: str | None, listener: Subscriber[T]) -> Iterator[None]:
        """Tell the listener of one run's objects, or of all: those known now, then each change."""
        self._listeners.setdefault(run, set()).add(listener)
        if self._task is None or self._task.done():
            self._listed.clear()
            self._is_complete, self._error, self._version = False, None, ""
            self._backoff.reset()
            # An empty context: Airflow routes log lines by context, and this task is no one's.
            self._task = asyncio.create_task(self._keep_up(), context=contextvars.Context())
        try:
            for item in (self._by_uid if run is None else self.of_run(run)).values():
                listener.changed(item)
            if self._is_complete:
                listener.caught_up()
            if self._error:
                listener.on_error(self._error)
            for owner, error in self._unreadable.values():
                if owner == run:
                    listener.on_error(error)
            yield
        finally:
            self._listeners[run].remove(listener)
            if not self._listeners[run]:
                del self._listeners[run]
            if not self._listeners:
                self._task.cancel()
                self._task = None
                self._by_uid.clear()
                self._by_run.clear()
                self._unreadable.clear()

    async def listed(self) -> None:
        """Wait for the first list to be in the cache, or for listeners to be told why it isn't."""
        await self._throttle.enter(once=self._listed)

    async def _keep_up(self) -> None:
        try:
            while True:
                try:
                    self._version = self._version or await self._relist()
                    await self._follow()
                except ExpiredError:
                    self._version = ""
                except UnavailableError as error:
                    self._report(error)
                    await asyncio.sleep(self._backoff.after(error))
        except Exception as error:
            self._report(error)

    async def _relist(self) -> str:
        missing = set(self._by_uid)
        self._unreadable.clear()
        async for page in self._api.pages(self._path, labelSelector=self._label):
            for item in filter(None, map(self._read, page["items"] or ())):
                missing.discard(item.uid)
                self._store(item)
        for uid in missing - self._unreadable.keys():
            self._drop(self._by_uid[uid])
        if not self._is_complete:
            self._is_complete = True
            for listener in self._everyone():
                listener.caught_up()
        self._listed.set()
        return str(page["metadata"]["resourceVersion"])

    async def _follow(self) -> None:
        """Apply the events of one watch request. Once it has worked, its end is no outage: servers
        need not send bookmarks, and proxies close idle connections. The next request will tell."""
        query = {
            "watch": "true",
            "labelSelector": self._label,
            "resourceVersion": self._version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(random.randint(*_LIFETIME)),
        }
        loop, least = asyncio.get_running_loop(), min(_WORKS_AFTER, SILENCE / 2)
        proof: asyncio.TimerHandle | None = None
        unfinished, ending = b"", UnavailableError("the API server closed the watch at once")
        try:
            async with self._api.stream(self._path, query, silence=SILENCE) as response:
                proof = loop.call_later(least, self._note_that_it_works)
                async for chunk in response.content.iter_any():
                    *lines, unfinished = (unfinished + chunk).split(b"\n")
                    for line in filter(bytes.strip, lines):
                        self._apply(line)
        except InterruptedStreamError as error:
            ending = error
        finally:
            if proof:
                proof.cancel()
        if proof is None or loop.time() < proof.when():
            raise ending

    def _apply(self, line: bytes) -> None:
        try:
            event = json.loads(line)
            kind, raw = event["type"], event["object"]
            if kind == "ERROR":
                raise error_for_status(raw.get("code", 500), json.dumps(raw).encode())
            version = raw["metadata"]["resourceVersion"]
        except (ValueError, KeyError, TypeError, AttributeError):
            message = f"the watch of {self._path} sent something that is not an event"
            raise UnavailableError(message) from None
        if kind == "DELETED":
            uid = raw["metadata"].get("uid")
            if item := self._read(raw) or self._by_uid.get(uid):
                self._drop(item)
            self._unreadable.pop(uid, None)
        elif kind != "BOOKMARK" and (item := self._read(raw)):
            self._store(item)
        self._version = version
        self._note_that_it_works()

    def _read(self, raw: Json) -> T | None:
        """An object that can't be parsed concerns only its own run."""
        try:
            item = self._parse(raw)
            self._unreadable.pop(item.uid, None)
            return item
        except Exception as cause:
            metadata = raw.get("metadata") or {}
            run = (metadata.get("labels") or {}).get(self._label, "")
            error = ClusterError(f"can't read {self._path}/{metadata.get('name')}: {cause!r}")
            self._unreadable[metadata.get("uid", "")] = (run, error)
            for listener in tuple(self._listeners.get(run, ())):
                listener.on_error(error)
            return None

    def _store(self, item: T) -> None:
        known = self._by_uid.get(item.uid)
        if known and known.version == item.version:
            return
        if known and known.run != item.run:
            self._drop(known)
        self._by_uid[item.uid] = self._by_run.setdefault(item.run, {})[item.uid] = item
        for listener in self._audience(item):
            _notify(listener, listener.changed, item)

    def _drop(self, item: T) -> None:
        if known := self._by_uid.pop(item.uid, None):
            del self._by_run[known.run][item.uid]
            if not self._by_run[known.run]:
                del self._by_run[known.run]
        for listener in self._audience(item):
            _notify(listener, listener.deleted, item)

    def _audience(self, item: T) -> tuple[Subscriber[T], ...]:
        return (*self._listeners.get(item.run, ()), *self._listeners.get(None, ()))

    def _everyone(self) -> list[Subscriber[T]]:
        return [listener for listeners in self._listeners.values() for listener in listeners]

    def _report(self, error: Exception) -> None:
        self._error = error
        self._listed.set()
        for listener in self._everyone():
            listener.on_error(error)

    def _note_that_it_works(self) -> None:
        self._backoff.reset()
        if self._error:
            self._error = None
            for listener in self._everyone():
                listener.recovered()


def _notify(listener: Subscriber[T], callback: Callable[[T], None], item: T) -> None:
    """One listener's failure must not end the watch for the others."""
    try:
        callback(item)
    except Exception as error:
        listener.on_error(error)
