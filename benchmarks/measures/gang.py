"""From the admission of 200 gated pods until the last is ungated."""

import time
from functools import partial

from airflow_provider_kueue.kueue.roles import Role
from benchmarks.results import Figures, compare
from benchmarks.rig import jobs, kubelet
from benchmarks.rig.observer import Observer
from benchmarks.rig.site import Site
from benchmarks.rig.triggerer import Triggerer
from sandbox.waiting import wait_for
from tests.support import puppets
from tests.support.admin import path_of

_PODS = 200
_ROUNDS = 6


def measure(site: Site) -> Figures:
    samples = site.each_side("gang", {it: partial(_releases, site, it) for it in jobs.CONTENDERS})
    return {"gang_release": compare(samples), "gang_release_samples": samples}


def _releases(site: Site, side: str) -> list[float]:
    tenant, pods, times = site.tenant(), site.scaled(_PODS, least=2), []
    tenant.set_quota(cpu=pods)
    kubelet.add_nodes(tenant, pods)
    shape = puppets.template(tenant.images.tiny)
    workers = Role(name="worker", count=pods, template=shape, container="main")
    with Triggerer(tenant.kubeconfig, site.folder()) as triggerer, Observer(tenant) as observer:
        for number in range(site.scaled(_ROUNDS)):
            job = jobs.job_name(number)
            tenant.change_queue(stopPolicy="Hold")
            spec = puppets.run_spec(tenant.namespace, workers, name=job)
            triggers = jobs.CONTENDERS[side](tenant, [spec])
            if side == "ours":
                triggerer.start(triggers)
            time.sleep(2)
            triggerer.settle()
            tenant.change_queue(stopPolicy="None")
            times.append(observer.when("ungated", job, pods) - observer.when("admitted", job))
            for kind in ("Workload", "Pod"):
                tenant.admin.request(
                    "DELETE", path_of(kind, tenant.namespace), gracePeriodSeconds=0
                )
            wait_for("the gang to go", lambda: not tenant.list("Pod") + tenant.list("Workload"))
    return times
