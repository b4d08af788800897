"""Fixtures for tests that use the sandbox. Asking for one marks the test `cluster`."""

import json
import os
import tempfile

import pytest
from hypothesis import HealthCheck, settings

# Before anything imports Airflow or a Kubernetes client: no test may find the user's own set-up.
_home = tempfile.TemporaryDirectory(prefix="airflow-home-")
os.environ["AIRFLOW_HOME"] = _home.name
os.environ["AIRFLOW__CORE__LOAD_EXAMPLES"] = "false"
os.environ["KUBECONFIG"] = os.devnull
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ.pop("KUBERNETES_SERVICE_HOST", None)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    text = "give tests/e2e an Airflow with PostgreSQL, two schedulers and two triggerers"
    parser.addoption("--deployed", action="store_true", help=text)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "sandbox" in item.fixturenames:
            item.add_marker(pytest.mark.cluster)


@pytest.fixture(autouse=True)
def stop_stepped_runners():
    from tests.support.stepping import SteppedRunner

    yield
    for runner in list(SteppedRunner.alive):
        runner.crash()


@pytest.fixture(scope="session")
def sandbox():
    from sandbox import Sandbox

    return Sandbox.current()


@pytest.fixture(scope="session")
def admin(sandbox):
    from tests.support.admin import Admin

    return Admin(sandbox)


@pytest.fixture(scope="session")
def s3(sandbox, tmp_path_factory):
    from sandbox.s3 import s3_server

    with s3_server(sandbox, tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def tenant(admin, tmp_path, monkeypatch):
    """A namespace with the queue `main`, which the default Airflow connection points at.

    The test fails if pods ever exceeded their run's admission or their queue's quota.
    """
    from tests.support.tenant import Tenant

    tenant = Tenant(admin, tmp_path)
    connection = {"conn_type": "kubernetes", "extra": {"kube_config_path": str(tenant.kubeconfig)}}
    monkeypatch.setenv("AIRFLOW_CONN_KUBERNETES_DEFAULT", json.dumps(connection))
    try:
        yield tenant
        assert tenant.auditor.violations() == []
    finally:
        tenant.close()


@pytest.fixture
def submit(tenant):
    """Submits roles as a run, with a policy and a spec's other fields, and starts to drive it."""
    from airflow_provider_kueue.state.policy import Policy
    from tests.support import puppets
    from tests.support.runs import Run

    runs = []

    def submit(*roles, reconcile=True, config=None, origin=None, **options):
        policy = {name: options.pop(name) for name in Policy.model_fields if name in options}
        spec = puppets.run_spec(tenant.namespace, *roles, **options)
        runs.append(Run(tenant, spec, config=config, origin=origin, **policy))
        return runs[-1].reconcile() if reconcile else runs[-1]

    yield submit
    for run in runs:
        run.crash()


@pytest.fixture
def shape(tenant):
    """Makes the template of a tiny pod; see `puppets.template`."""
    from functools import partial

    from tests.support import puppets

    return partial(puppets.template, tenant.images.tiny)


@pytest.fixture
def proxy(tenant):
    from tests.support.proxy import Proxy

    proxy = Proxy(tenant)
    yield proxy
    proxy.close()
