"""A real Prometheus on loopback, with the chart's alert rules."""

import json
import socket
import subprocess
from contextlib import contextmanager, suppress

import httpx

from sandbox.plain_manifests import CHART
from sandbox.tools import tool
from tests.support.waiting import wait_for


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


def get(address, path, **params):
    """None while nothing listens there."""
    with suppress(httpx.TransportError):
        return httpx.get(f"http://{address}{path}", params=params, trust_env=False, timeout=30)


class Prometheus:
    def __init__(self):
        self.address = free_address()

    def query(self, expression):
        """Each series, as its labels and its value."""
        answer = get(self.address, "/api/v1/query", query=expression).json()
        assert answer["status"] == "success", answer
        return [(each["metric"], float(each["value"][1])) for each in answer["data"]["result"]]

    def value(self, expression):
        return next((value for _, value in self.query(expression)), None)

    def firing(self):
        return {labels["alertname"] for labels, _ in self.query('ALERTS{alertstate="firing"}')}


@contextmanager
def scraping(target, folder):
    configuration = {
        "global": {"scrape_interval": "2s", "evaluation_interval": "2s"},
        "rule_files": [str(CHART / "files/alerts.yaml")],
        "scrape_configs": [{"job_name": "controller", "static_configs": [{"targets": [target]}]}],
    }
    (folder / "prometheus.yaml").write_text(json.dumps(configuration))
    server = Prometheus()
    options = ["--config.file=prometheus.yaml", f"--web.listen-address={server.address}"]
    # Debian's build would keep every test's series in one folder under /var.
    options += ["--storage.tsdb.path=data", "--log.level=warn"]
    with subprocess.Popen([tool("prometheus"), *options], cwd=folder) as process:
        try:
            wait_for(lambda: (answer := get(server.address, "/-/ready")) and answer.is_success)
            wait_for(lambda: server.value("airflow_kueue_watching"))
            yield server
        finally:
            process.kill()
