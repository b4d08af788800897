"""One run of 4,000 workers on the real API server and Kueue. No scheduler takes the workers."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from airflow_provider_kueue.kueue.roles import Growth
from tests.support.admin import holds, path_of
from tests.support.auditor import ROLE
from tests.support.puppets import driver, make_exit, spawn_under, wait_until_running, workers
from tests.support.tenant import is_gated
from tests.support.waiting import wait_for

RESERVED, GROWN, SURPLUS = 3800, 200, 20


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_a_run_of_4000_is_admitted_grows_and_is_evicted(tenant, submit, shape):
    # Its replay takes time in proportion to the square of a run's pods.
    tenant.auditor.close()
    tenant.auditor.violations = list
    tenant.set_quota(cpu=1 + RESERVED + GROWN, memory="1Ti")
    unscheduled = shape(schedulerName="none")
    role = workers(unscheduled, RESERVED, growth=Growth())
    run = submit(driver(shape()), role, timeouts={"worker_startup": None})
    wait_until_running(tenant, run.driver)
    owner = tenant.get("Pod", run.driver)

    def spawn(number):
        spawn_under(tenant, owner, f"{run.name}-exec-{number}", unscheduled)

    def ungated():
        return sum(not is_gated(pod) for pod in tenant.pods("worker"))

    def reserved():
        [flavor] = tenant.get("ClusterQueue", tenant.cluster_queue)["status"]["flavorsReservation"]
        return next(each["total"] for each in flavor["resources"] if each["name"] == "cpu")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(spawn, range(RESERVED + GROWN + SURPLUS)))
    run.story.wait_for("no quota for more pods now", timeout=900)
    wait_for(lambda: ungated() >= RESERVED + GROWN, timeout=600, interval=10)
    assert (ungated(), reserved()) == (RESERVED + GROWN, "4001")

    urgent = tenant.create_priority("urgent", 9)
    preemptor = submit(driver(shape(cpu="4001")), priority_class=urgent, reconcile=False)
    wait_for(lambda: holds(preemptor.workload, "Admitted"), timeout=900, interval=1)

    path = path_of("Pod", tenant.namespace)
    assert tenant.admin.request("GET", path, labelSelector=f"{ROLE}=worker")["items"] == []
    tenant.delete("Workload", preemptor.name)
    make_exit(tenant, f"{run.driver}-2", 0)
    result = run.finish().result
    assert (result["outcome"], result["attempts"]) == ("succeeded", 2)
