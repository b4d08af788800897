"""From a driver's exit, as the API server shows it, until its trigger fires. The pods are real."""

import time
from functools import partial

from benchmarks.results import Figures, compare, percentile
from benchmarks.rig import jobs
from benchmarks.rig.observer import Observer
from benchmarks.rig.site import Site
from benchmarks.rig.triggerer import Triggerer
from tests.support import puppets

_JOBS = 20
# Time for every pod to start, and for the peer to get from its 5 s poll to its 2 s poll.
_LEAD_SECONDS = 16
# The exits are spread evenly over the phases of a 2 s poll.
_SPACING_SECONDS = 0.7


def measure(site: Site) -> Figures:
    delays = site.each_side("notice", {it: partial(_notices, site, it) for it in jobs.CONTENDERS})
    worst = compare(delays, partial(percentile, percent=95))
    return {"finish_notice": compare(delays), "finish_notice_p95": worst}


def _notices(site: Site, side: str) -> list[float]:
    tenant, specs = site.tenant(), []
    jobs.allow_watching_events(tenant)
    with Triggerer(tenant.kubeconfig, site.folder()) as triggerer, Observer(tenant) as observer:
        cue = int(time.time()) + _LEAD_SECONDS
        for number in range(site.scaled(_JOBS, least=3)):
            delay = int(number * _SPACING_SECONDS * 1e6)
            script = f"seq 100; sleep $(({cue} - $(date +%s))); usleep {delay}; echo done"
            driver = puppets.driver(puppets.template(tenant.images.tiny, script, cpu="100m"))
            specs.append(puppets.run_spec(tenant.namespace, driver, name=jobs.job_name(number)))
        triggerer.start(jobs.CONTENDERS[side](tenant, specs))
        return [at - observer.when("exited", job) for job, at in triggerer.successes().items()]
