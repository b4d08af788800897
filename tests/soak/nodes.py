"""Plays the kubelets of simulated nodes, and the programs in their pods."""

import asyncio
import time
import zlib
from contextlib import suppress

from airflow_provider_kueue.kube.errors import ConflictError, NotFoundError
from airflow_provider_kueue.kube.objects import PODS, Request, format_time
from airflow_provider_kueue.kube.pacing import retry
from airflow_provider_kueue.kube.watch import Listener
from airflow_provider_kueue.kueue import well_known
from airflow_provider_kueue.kueue.well_known import role_of
from tests.support.admin import path_of
from tests.support.nodes import SimulatedNodes, micro_time

NODES = 4
SECONDS_TO_STOP = 0.3


def exit_code_of(run):
    """By its name, so that it is known for runs that Airflow names too."""
    return (0, 0, 0, 0, 0, 0, 1, 42)[zlib.crc32(run.encode()) % 8]


def seconds_of(run):
    return 1 + zlib.adler32(run.encode()) % 4


class Nodes:
    """A pod that is stopped exits with 0, as many programs do, so only `ran_to_its_end` tells."""

    def __init__(self, tenant):
        self.ran_to_its_end = set()
        """The names of the pods that exited of their own accord."""
        self._namespace, self._pods = tenant.namespace, {}
        nodes = SimulatedNodes(tenant)
        nodes.close()
        self._names = [nodes.add(f"node-{number}", cpu=110) for number in range(NODES)]
        tenant.patch("ResourceFlavor", tenant.flavor, spec=nodes.flavor_spec)

    async def play(self, cluster):
        """`cluster` is the admin's."""
        self._cluster = cluster
        _, self._watch = await cluster.watches(self._namespace)
        async with asyncio.TaskGroup() as group:

            def see(pod):
                if pod.uid in self._pods:
                    self._pods[pod.uid].set()
                elif pod.scheduled and self._watch.get(pod.uid):
                    self._pods[pod.uid] = asyncio.Event()
                    group.create_task(self._play_pod(pod.uid))

            with self._watch.subscribe(None, Listener(see, see, lambda _: None)):
                while True:
                    await self._renew_leases()
                    await asyncio.sleep(30)

    async def _play_pod(self, uid):
        changed, is_started, ends_at = self._pods[uid], False, None
        while pod := self._watch.get(uid):
            changed.clear()
            with suppress(ConflictError, NotFoundError):  # The watch will tell.
                if pod.finished:
                    if pod.deleted_by:
                        await self._delete(pod, gracePeriodSeconds=0)
                elif pod.deleted_by or pod.is_stopping:
                    self.ran_to_its_end.discard(pod.name)
                    await asyncio.sleep(SECONDS_TO_STOP)
                    await self._exit(pod, 0)
                elif not pod.running_since:
                    await self._report(pod, "Running", {"running": {"startedAt": _now()}})
                elif not is_started:
                    is_started = True
                    ends_at, code = await self._start_program(pod)
                    changed.set()
                elif ends_at and time.monotonic() >= ends_at:
                    await self._end_program(pod, code)
            is_timed = ends_at and time.monotonic() < ends_at + 0.01
            with suppress(TimeoutError):
                async with asyncio.timeout(ends_at - time.monotonic() + 0.02 if is_timed else None):
                    await changed.wait()
        del self._pods[uid]

    async def _start_program(self, pod):
        """Returns when it ends and with which code, unless it goes on until it is stopped."""
        if well_known.INDEX not in pod.labels:
            return None, None
        workload = await retry(lambda: self._cluster.workload(self._namespace, pod.run))
        if workload is None:
            return None, None
        roles = workload.plan.roles
        is_lead = roles[role_of(pod)].lead
        for name, role in roles.items() if is_lead else ():
            # One more than is reserved, which stays gated unless the role may grow.
            for number in range(workload.pod_set(name)["count"] + 1 if role.generated else 0):
                await self._create_worker(pod, workload, name, number)
        if workload.plan.idle_seconds or (not is_lead and any(it.lead for it in roles.values())):
            return None, None
        return time.monotonic() + seconds_of(pod.run), exit_code_of(pod.run)

    async def _end_program(self, pod, code):
        """A driver of Spark deletes its executors first. Others leave them."""
        if "spark-role" in pod.labels:
            for other in list(self._watch.of_run(pod.run).values()):
                if well_known.INDEX not in other.labels and not other.deleted_by:
                    with suppress(ConflictError, NotFoundError):
                        await self._delete(other)
        # Before the write, whose answer may be lost. If the pod is stopped first, it is undone.
        self.ran_to_its_end.add(pod.name)
        await self._exit(pod, code)

    async def _create_worker(self, driver, workload, role, number):
        pod = well_known.gated(workload.pod_set(role)["template"], driver.run, role)
        owner = {"apiVersion": "v1", "kind": "Pod", "name": driver.name, "uid": driver.uid}
        pod["metadata"] |= {"name": f"{driver.name}-w{number}", "ownerReferences": [owner]}
        for container in pod["spec"]["containers"]:
            container.setdefault("image", "none")
        with suppress(ConflictError):
            await self._send(Request("POST", PODS.path(self._namespace), pod))

    async def _exit(self, pod, code):
        ending = {"exitCode": code, "reason": "Error" if code else "Completed"}
        times = {"startedAt": format_time(pod.running_since or time.time()), "finishedAt": _now()}
        await self._report(pod, "Failed" if code else "Succeeded", {"terminated": ending | times})

    async def _report(self, pod, phase, state):
        ready = phase == "Running"
        each = {"image": "none", "imageID": "", "ready": ready, "restartCount": 0, "state": state}
        status = {
            "phase": phase,
            "conditions": [{"type": "Ready", "status": str(ready)}],
            "containerStatuses": [{"name": name, **each} for name in pod.containers],
        }
        body = {"metadata": {"resourceVersion": str(pod.version)}, "status": status}
        await self._send(Request("PATCH", PODS.path(self._namespace, pod.name, "status"), body))

    async def _delete(self, pod, **options):
        options["preconditions"] = {"uid": pod.uid}
        await self._send(Request("DELETE", PODS.path(self._namespace, pod.name), options))

    async def _renew_leases(self):
        renewal = {"spec": {"renewTime": micro_time()}}
        for name in self._names:
            await self._send(Request("PATCH", path_of("Lease", "kube-node-lease", name), renewal))

    async def _send(self, request):
        return await retry(lambda: self._cluster.api.send(request))


def _now():
    return format_time(time.time())
