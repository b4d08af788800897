"""A queue with 500 Spark jobs waiting in it: what waiting costs, and how fast jobs take turns."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count

from benchmarks.results import Figures, by_key, percentile
from benchmarks.rig import jobs, kubelet
from benchmarks.rig.observer import Observer
from benchmarks.rig.site import RequestCounter, Site
from benchmarks.rig.triggerer import Trigger, Triggerer
from sandbox.waiting import wait_for
from tests.support import puppets
from tests.support.admin import condition
from tests.support.tenant import Tenant

_WAITING = 500
_TURNS = 60
_JOB_SECONDS = 0.2
# Our watches are renewed every 5 to 10 minutes, so a shorter window could see no request at all.
_OUR_WINDOW = 610
_PEER_WINDOW = 30
# Starting 500 of its triggers takes a minute. By this many requests each, they are only polling.
_PEER_STARTING_REQUESTS = 5
_PLUG = "plug"


@contextmanager
def plugged(tenant: Tenant, cpu: int) -> Iterator[None]:
    """Let one pod take all the quota of the tenant's queue, so that jobs have to wait."""
    tenant.set_quota(cpu)
    kubelet.add_nodes(tenant, pods=2)
    labels = {"kueue.x-k8s.io/queue-name": tenant.queue}
    shape = puppets.template(tenant.images.tiny, cpu=str(cpu))
    pod = tenant.create("Pod", _PLUG, metadata={"labels": labels}, **shape)
    wait_for("the plug's node", lambda: "nodeName" in tenant.get("Pod", _PLUG)["spec"])
    tenant.patch("Pod", _PLUG, "status", status=kubelet.running(pod))
    yield
    tenant.patch("Pod", _PLUG, "status", status=kubelet.succeeded(pod))


class _Queue:
    """One contender's queue, with quota for one job."""

    def __init__(self, site: Site, side: str, stack: ExitStack) -> None:
        self._site, self._side = site, side
        self._numbers = count()
        self._size = site.scaled(_WAITING, least=2)
        self._tenant = tenant = site.tenant()
        jobs.allow_watching_events(tenant)
        self._requests = RequestCounter(tenant)
        self._plug = ExitStack()
        # The peer can't count executors, so its job is the driver alone.
        self._plug.enter_context(plugged(tenant, cpu=2 if side == "ours" else 1))
        self.triggerer = stack.enter_context(Triggerer(tenant.kubeconfig, site.folder()))

    def fill(self) -> None:
        """The first task goes alone, so that imports are not counted as memory per task."""
        self.triggerer.start(self._submit(1))
        time.sleep(3)
        self._with_one = self.triggerer.settle()
        triggers = self._submit(self._size - 1)
        wait_for("Kueue to queue every job", self._is_all_queued)
        self.triggerer.start(triggers, at_once=True)
        if self._side == "ours":
            self.triggerer.settle()
        else:
            wait_for("the peer's triggers to start", self._is_polling, timeout=600)
        self._requests_before, self._before = self._requests.read(), self.triggerer.usage()

    def idle(self, window: float) -> dict[str, float]:
        """The cost of waiting since `fill`, over at least `window` seconds."""
        time.sleep(max(0, self._before.at + window - time.monotonic()))
        requests, after = self._requests.read(), self.triggerer.usage()
        if after.waiting != self._size:
            raise RuntimeError(f"triggers gave up: {self.triggerer.call('take_firings')}")
        minutes = (after.at - self._before.at) / 60
        grown = after.memory_bytes - self._with_one.memory_bytes
        return {
            "idle_requests": (requests - self._requests_before) / minutes,
            "idle_cpu": (after.cpu_seconds - self._before.cpu_seconds) / minutes,
            "idle_memory": grown / (self._size - 1) / 1024,
            "idle_window_seconds": minutes * 60,
        }

    def take_turns(self) -> dict[str, float]:
        """Run jobs one after another. A new one joins the queue for each that leaves it."""
        with Observer(self._tenant) as observer:
            self._join()
            self._plug.close()
            turns = range(self._site.scaled(_TURNS, least=5))
            done = [self._run(observer, observer.nth("admitted", turn)) for turn in turns]

            def span(first: str, second: str, percent: int) -> float:
                return percentile([observer.between(first, second, job) for job in done], percent)

            figures = {
                "ungate_latency": span("admitted", "ungated", 95),
                "ungate_latency_median": span("admitted", "ungated", 50),
                "quota_return": span("exited", "finished", 50),
                "quota_return_p95": span("exited", "finished", 95),
            }
            if self._side == "ours":
                figures["admission_recorded_median"] = span("admitted", "admission recorded", 50)
                figures["verdict_recorded_median"] = span("exited", "verdict recorded", 50)
        return figures

    def _run(self, observer: Observer, job: str) -> str:
        tenant, driver = self._tenant, f"{job}-driver"
        observer.when("scheduled", job)
        pod = tenant.get("Pod", driver)
        tenant.patch("Pod", driver, "status", status=kubelet.running(pod))
        self._join()
        time.sleep(_JOB_SECONDS)
        tenant.patch("Pod", driver, "status", status=kubelet.succeeded(pod))
        observer.when("finished", job)
        return job

    def _join(self) -> None:
        triggers = self._submit(1)
        if self._side == "ours":
            self.triggerer.start(triggers)

    def _submit(self, how_many: int) -> list[Trigger]:
        namespace = self._tenant.namespace
        specs = [jobs.spark_job(namespace, next(self._numbers)) for _ in range(how_many)]
        return jobs.CONTENDERS[self._side](self._tenant, specs)

    def _is_polling(self) -> bool:
        time.sleep(2)  # The API server's metrics are long.
        return self._requests.read() >= _PEER_STARTING_REQUESTS * self._size

    def _is_all_queued(self) -> bool:
        time.sleep(1)  # The list is long.
        verdicts = (condition(each, "QuotaReserved") for each in self._tenant.list("Workload"))
        return sum(each.get("status") == "False" for each in verdicts) == self._size


@contextmanager
def measure_around(site: Site, figures: Figures) -> Iterator[None]:
    """Our tasks wait for ten minutes, so other measures can be taken in the meantime."""
    with ExitStack() as stack:
        peer = _Queue(site, "peer", stack)
        peer.fill()
        peer_idle = peer.idle(site.scaled(_PEER_WINDOW, least=10))
        # Its polling would slow Kueue down, and Kueue is the peer from here on.
        peer.triggerer.close()
        ours = _Queue(site, "ours", stack)
        ours.fill()
        yield
        figures |= by_key({"ours": ours.idle(site.scaled(_OUR_WINDOW)), "peer": peer_idle})
        figures |= by_key({"ours": ours.take_turns(), "peer": peer.take_turns()})
