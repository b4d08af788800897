"""The controller's metrics, as a real Prometheus scrapes them."""

import json
import math
import socket

import pytest

from airflow_provider_kueue.kueue import well_known
from sandbox.plain_manifests import CHART
from tests.support.commands import Command, invoke
from tests.support.prometheus import free_address, get, scraping
from tests.support.proxy import status
from tests.support.puppets import driver, make_exit, wait_until_running, workers
from tests.support.waiting import wait_for


@pytest.fixture
def address():
    return free_address()


@pytest.fixture
def prometheus(tenant, address, tmp_path):
    with (
        Command("controller", tenant.kubeconfig, "--listen", address),
        scraping(address, tmp_path) as server,
    ):
        yield server


def test_the_figures_are_the_clusters_and_every_panel_has_data(
    tenant, submit, shape, prometheus, address
):
    tenant.set_quota(cpu=4)
    running = submit(driver(shape()), reconcile=False)
    submit(driver(shape(nodeSelector={"no": "node"})), workers(shape(), 2), reconcile=False)
    wait_until_running(tenant, running.driver)
    waiting = submit(driver(shape()), reconcile=False)

    def states():
        return {it["state"]: count for it, count in prometheus.query("airflow_kueue_runs > 0")}

    wait_for(lambda: states() == {"running": 1, "starting": 1, "queued": 1}, explain=states)
    assert prometheus.value('airflow_kueue_idle_quota{resource="cpu", queue="main"}') == 3
    wait_for(lambda: prometheus.value("airflow_kueue_oldest_wait_seconds > 2 < 300"))
    wait_for(lambda: prometheus.value("airflow_kueue_oldest_idle_seconds > 2 < 300"))

    make_exit(tenant, running.driver, 1)
    wait_until_running(tenant, waiting.driver)

    wait_for(lambda: states() == {"running": 1, "starting": 1, "failed": 1}, explain=states)
    assert prometheus.value("airflow_kueue_oldest_wait_seconds") == 0
    assert prometheus.value("airflow_kueue_unmanaged_runs") == 0
    assert prometheus.value('airflow_kueue_reaction_seconds_count{step="start"}') == 3
    for panel in json.loads((CHART / "files/dashboard.json").read_text())["panels"]:
        for target in panel["targets"]:
            query = target["expr"].replace("$namespace", ".+").replace("$__rate_interval", "5m")
            assert any(math.isfinite(value) for _, value in prometheus.query(query)), query
    assert [get(address, path).status_code for path in ("/healthz", "/readyz")] == [200, 200]
    assert prometheus.firing() == set()


def test_an_odd_workload_is_counted_as_unreadable(tenant, shape, prometheus):
    metadata = {"labels": {well_known.RUN: "odd"}, "annotations": {well_known.PLAN: "{}"}}
    pod_sets = [{"name": "main", "count": 1, "template": shape()}]

    tenant.create("Workload", "odd", metadata=metadata, spec={"podSets": pod_sets})

    wait_for(lambda: prometheus.value('airflow_kueue_runs{state="unreadable"}'))
    assert prometheus.value("sum(airflow_kueue_runs)") == 1


@pytest.mark.slow
def test_the_alert_fires_while_nothing_manages_a_run(tenant, submit, shape, prometheus):
    blocker = submit(driver(shape(cpu="16")), reconcile=False)
    run = submit(driver(shape()), reconcile=False)
    wait_until_running(tenant, blocker.driver)
    rules = tenant.get("Role", "airflow-kueue")["rules"]
    read_only = [rule | {"verbs": ["get", "list", "watch"]} for rule in rules]
    tenant.patch("Role", "airflow-kueue", rules=read_only)

    tenant.set_quota(cpu=17)

    wait_for(lambda: prometheus.firing() == {"AirflowKueueRunsUnmanaged"}, timeout=200)
    assert prometheus.value("airflow_kueue_unmanaged_runs") == 1
    tenant.patch("Role", "airflow-kueue", rules=rules)
    wait_until_running(tenant, run.driver)
    wait_for(lambda: not prometheus.firing())


def test_a_controller_that_cannot_see_the_cluster_is_alive_but_not_ready(tenant, proxy, address):
    tenant.kubeconfig.write_text(proxy.config.kubeconfig)

    async def refuse(request, forward):
        return status(503)

    with Command("controller", tenant.kubeconfig, "--listen", address):
        wait_for(lambda: (answer := get(address, "/readyz")) and answer.is_success)

        proxy.interfere = refuse
        proxy.cut_streams()

        wait_for(lambda: get(address, "/readyz").text == f"not watching {tenant.namespace}")
        assert get(address, "/healthz").is_success
        assert f'watching{{namespace="{tenant.namespace}"}} 0.0' in get(address, "/metrics").text


def test_an_address_that_cannot_be_used_is_named(tenant):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for text in ("8080", "127.0.0.1:http", f"127.0.0.1:{taken.getsockname()[1]}"):
            code, _, errors = invoke("controller", tenant.kubeconfig, "--listen", text)

            assert (code, "--listen: " in errors) == (2, True), errors
