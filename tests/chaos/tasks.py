"""Does for each job what its Airflow task would: submit, track, collect the verdict, delete."""

import asyncio
import logging

from airflow_provider_kueue.kube.credentials import ClusterConfig
from airflow_provider_kueue.lifecycle.cancel import cancel_and_delete, delete_run
from airflow_provider_kueue.lifecycle.cluster import Cluster
from airflow_provider_kueue.lifecycle.runner import Runner
from airflow_provider_kueue.lifecycle.submit import submit

SILENT = logging.Logger("tasks", logging.CRITICAL)


class Tasks:
    def __init__(self, tenant, pod_log="live"):
        self._tenant, self._pod_log = tenant, pod_log
        self._runners = {}
        self._cancelling = {}
        self.submitted = 0
        self.reports = {}

    async def run_all(self, jobs, after_start, in_flight):
        """Faults come `after_start` of each job, so that a slow machine doesn't get more."""
        slots = asyncio.Semaphore(in_flight)
        config = ClusterConfig(kubeconfig_path=str(self._tenant.kubeconfig))
        async with Cluster.connect(config) as cluster, asyncio.TaskGroup() as group:
            for job in jobs:
                await slots.acquire()
                group.create_task(job(cluster)).add_done_callback(lambda _: slots.release())
                await asyncio.to_thread(after_start)

    def crash_one(self, luck):
        """Returns the name of the job whose runner was killed, if there was one."""
        if not (drives := list(self._runners.items())):
            return None
        name, victim = luck.choice(drives)
        victim.get_loop().call_soon_threadsafe(victim.cancel)
        return name

    def cancel_one(self, luck):
        """Its task is killed a moment into the cancellation, and never comes back."""
        if name := self.crash_one(luck):
            self._cancelling[name] = luck.choice([0, 0.02, 0.1, 0.3])
        return name

    async def submit(self, cluster, spec, policy):
        self.submitted += 1
        return (await submit(cluster, spec, policy, SILENT)).ref

    async def track(self, cluster, ref):
        name = ref.name
        while name not in self.reports:
            runner = Runner(cluster, ref, SILENT, pod_log=self._pod_log)
            reconcile = self._runners[name] = asyncio.create_task(runner.reconcile())
            await asyncio.wait([reconcile])
            del self._runners[name]
            if not reconcile.cancelled():
                self.reports[name] = reconcile.result()
                continue
            await asyncio.sleep(3)  # until its trigger is running elsewhere
            if name in self._cancelling:
                await cancel_and_delete(cluster, ref, "The task was killed", self._cancelling[name])
                return
        await delete_run(cluster, ref)
