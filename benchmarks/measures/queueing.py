"""A queue with 500 Spark jobs waiting in it: what waiting costs, and how fast jobs take turns."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import count

from benchmarks.results import Figures, by_key, compare, percentile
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
        gave_up = list(self.triggerer.call("take_firings").values())
        # The peer's time out on a slow machine. That only lowers its figures.
        if gave_up and (self._side == "ours" or not after.waiting):
            raise RuntimeError(f"{len(gave_up)} triggers gave up. The first: {gave_up[0].event}")
        minutes = (after.at - self._before.at) / 60
        grown = after.memory_bytes - self._with_one.memory_bytes
        return {
            "idle_requests": (requests - self._requests_before) / minutes,
            "idle_cpu": (after.cpu_seconds - self._before.cpu_seconds) / minutes,
            "idle_memory": grown / (self._size - 1) / 1024,
            "idle_window_seconds": minutes * 60,
            "idle_triggers_that_gave_up": len(gave_up),
        }

    def take_turns(self) -> dict[str, list[float]]:
        """Run jobs one after another. A new one joins the queue for each that leaves it."""
        with Observer(self._tenant) as observer:
            self._join()
            self._plug.close()
            turns = range(self._site.scaled(_TURNS, least=5))
            done = [self._run(observer, observer.nth("admitted", turn)) for turn in turns]
            steps = {"ungate": ("admitted", "ungated"), "return": ("exited", "finished")}
            if self._side == "ours":
                steps["record"] = ("admitted", "admission recorded")
            return {key: [observer.between(*it, job) for job in done] for key, it in steps.items()}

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
        return self._requests.read() >= _PEER_STARTING_REQUESTS * self.triggerer.usage().waiting

    def _is_all_queued(self) -> bool:
        time.sleep(1)  # The list is long.
        verdicts = (condition(each, "QuotaReserved") for each in self._tenant.list("Workload"))
        return sum(each.get("status") == "False" for each in verdicts) == self._size


@contextmanager
def measure_around(site: Site, figures: Figures) -> Iterator[None]:
    """Our tasks wait for ten minutes, so other measures can be taken in the meantime."""
    with ExitStack() as stack:
        queues = site.each_side(
            "queue", {it: partial(_Queue, site, it, stack) for it in jobs.CONTENDERS}
        )
        idle = {}
        with site.attempt("idle, peer"), closing(queues["peer"].triggerer):
            # It is closed, as its polling would slow Kueue down, which is the peer from here on.
            queues["peer"].fill()
            idle["peer"] = queues["peer"].idle(site.scaled(_PEER_WINDOW, least=10))
        with site.attempt("filling, ours"):
            queues["ours"].fill()
        yield
        with site.attempt("idle, ours"):
            idle["ours"] = queues["ours"].idle(site.scaled(_OUR_WINDOW))
        figures |= by_key(idle)
        turns = by_key(site.each_side("turns", {it: queues[it].take_turns for it in queues}))
        worst = partial(percentile, percent=95)
        figures |= {
            "ungate_latency": compare(turns["ungate"], worst),
            "ungate_latency_median": compare(turns["ungate"]),
            "admission_recorded_median": compare(turns.get("record", {})),
            "quota_return": compare(turns["return"]),
            "quota_return_p95": compare(turns["return"], worst),
        }
