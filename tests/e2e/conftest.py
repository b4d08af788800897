"""One real Airflow for all these tests, and a tenant of the sandbox for each module."""

from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from sandbox.airflow import Airflow
from sandbox.state import REPOSITORY
from tests.e2e.browser import Visitor, launch
from tests.e2e.stage import Stage
from tests.support.statsd import StatsdListener
from tests.support.tenant import Tenant


@pytest.fixture(scope="session")
def statsd():
    listener = StatsdListener()
    yield listener
    listener.close()


@pytest.fixture(scope="session")
def airflow(sandbox, statsd, tmp_path_factory, pytestconfig):
    config = {
        # Tasks that wait on a worker must leave room for the rest.
        "core.parallelism": 16,
        "triggerer.triggerer_health_check_threshold": 6,
        "core.auth_manager": "tests.e2e.auth.ByDagName",
        "scheduler.allowed_run_id_pattern": ".+",
        "kueue.spark_ui_url": "/spark-ui/{namespace}/{driver_pod}",
        "kueue.spark_history_url": "/spark-history/{application_id}",
        "kueue.backfill_priority_class": "backfill",
        "metrics.statsd_on": True,
        "metrics.statsd_host": "127.0.0.1",
        "metrics.statsd_port": statsd.port,
        "metrics.metrics_allow_list": "kueue",
    }
    with Airflow(
        tmp_path_factory.mktemp("airflow"),
        REPOSITORY / "example_dags",
        Path(__file__).with_name("dags"),
        config=config,
        env={"PYTHONPATH": str(REPOSITORY)},
        users={"admin": "admin", "finance": "viewer", "payroll": "user"},
        deployed=pytestconfig.getoption("deployed"),
    ) as airflow:
        yield airflow


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        browser = launch(playwright)
        yield browser
        browser.close()


@pytest.fixture
def visit(browser, airflow):
    """Opens a window, with a user's login or none. One that stayed open would go on refreshing."""
    visitors = []

    def visit(user=None):
        visitors.append(Visitor(browser, airflow, user))
        return visitors[-1]

    yield visit
    for visitor in visitors:
        visitor.context.close()


@pytest.fixture(scope="module")
def admin_user(browser, airflow):
    visitor = Visitor(browser, airflow, "admin")
    yield visitor
    assert visitor.our_requests
    assert [
        url for url in visitor.our_requests if not url.startswith(airflow.url + "/kueue/")
    ] == []
    assert visitor.dialogs == visitor.script_errors == []


@pytest.fixture(scope="module")
def stage(airflow, admin, tmp_path_factory):
    """The queue `main` has room, and `full` has none. No pod may exceed its admission."""
    tenant = Tenant(admin, tmp_path_factory.mktemp("tenant"))
    stage = Stage(airflow, tenant)
    try:
        tenant.create_queue("full", cpu=0)
        stage.connect("kubernetes_default", tenant)
        yield stage
        assert tenant.auditor.violations() == []
    finally:
        stage.close()
        tenant.close()
