"""A waiting run's place and likely start, in `describe` and in its log."""

import json
import re
import time
from functools import partial

import pytest

from airflow_provider_kueue.lifecycle.cluster import ClusterCall
from airflow_provider_kueue.runtime.payloads import TrackRequest
from airflow_provider_kueue.status import wait_log
from airflow_provider_kueue.status.estimates import read_start_estimates
from tests.support.admin import holds
from tests.support.commands import invoke
from tests.support.puppets import driver, make_exit, wait_until_running
from tests.support.waiting import wait_for


@pytest.fixture
def queued(tenant, submit, shape):
    """Submits runs of one CPU, in this order, to a queue that has one."""
    tenant.set_quota(cpu=1)
    priorities = iter(range(100, 0, -1))

    def queued(*usual_seconds, **options):
        value = next(priorities)
        priority = tenant.create_priority(f"p{value}", value)
        options = {"reconcile": False, "usual_seconds": usual_seconds} | options
        return submit(driver(shape()), priority_class=priority, **options)

    return queued


def start_of(run, matching=lambda start: start.likely):
    def read():
        starts = run.call(lambda cluster: read_start_estimates(cluster, run.ref.namespace))
        return starts.get(run.name)

    return wait_for(lambda: (start := read()) and matching(start) and start, explain=read)


def unknown_as(run, reason):
    assert start_of(run, lambda start: reason in (start.why_unknown or "")).likely is None


def test_the_estimate_adds_up_the_runs_ahead(tenant, queued):
    began = time.time()
    queued(1000).wait_until("Admitted")
    first, second = queued(5000), queued()

    assert start_of(first).likely - began == pytest.approx(1000, rel=0.15)
    assert start_of(second).likely - began == pytest.approx(6000, rel=0.15)
    _, table, _ = invoke("describe", tenant.kubeconfig, second.name)
    assert re.search(r"Start: +likely in 1h\d\dm to [12]h\d\dm", table)
    start = json.loads(invoke("describe", tenant.kubeconfig, second.name, "-o", "json")[1])["start"]
    assert start["earliest"] < start["likely"] < start["latest"]


def test_an_unknown_start_says_why(tenant, queued):
    holder = queued()
    holder.wait_until("Admitted")
    run = queued(100)
    unknown_as(run, "1 run(s) that hold quota or wait ahead have no earlier run to go by")

    pod_set = {key: holder.workload["spec"]["podSets"][0][key] for key in ("count", "template")}
    spec = {"queueName": tenant.queue, "podSets": [pod_set], "priority": 100}
    tenant.create("Workload", "foreign", spec=spec)
    unknown_as(run, "1 Workload(s) ahead of it are not runs of this namespace")

    tenant.delete("Workload", holder.name)
    wait_for(lambda: holds(tenant.get("Workload", "foreign"), "Admitted"))
    unknown_as(run, "Workloads that are not runs of this namespace hold quota")

    tenant.change_queue(stopPolicy="Hold")
    unknown_as(run, "its queue is not active")

    tenant.patch("Workload", run.name, spec={"active": False})
    assert "unknown, as it is suspended" in invoke("describe", tenant.kubeconfig, run.name)[1]


def test_the_log_follows_the_place_and_reads_nothing_while_the_queue_stands_still(
    tenant, queued, proxy, monkeypatch
):
    for name in ("_FIRST_DELAY", "_SHORTEST_REPEAT", "_LONGEST_REPEAT", "_FRESH_FOR"):
        monkeypatch.setattr(wait_log, name, 0.2)
    looks, describe = [], wait_log._describe
    monkeypatch.setattr(wait_log, "_describe", lambda *it: looks.append(1) or describe(*it))
    holder = queued(1000, reconcile=True)
    wait_until_running(tenant, holder.driver)
    _, run = queued(5000), queued()
    start_of(run)
    request = TrackRequest(kubernetes_conn_id=None, namespace=tenant.namespace, workload=run.name)
    call = ClusterCall(proxy.config, partial(request.execute, log=run.story))

    line = run.story.wait_for("Place 2 of 2")
    lacks = f"needs 1 CPU, 0 free in flavor {tenant.flavor}"
    assert f"in ClusterQueue {tenant.cluster_queue}: {lacks}. Start: likely in 1h" in line

    def readings():
        return sum("pendingworkloads" in each for each in proxy.requests)

    seen = len(looks)
    wait_for(lambda: len(looks) > seen + 10)
    assert readings() == len(run.story.matching("Place")) == 1

    make_exit(tenant, holder.driver, 0)
    run.story.wait_for("Place 1 of")
    call.cancel()
