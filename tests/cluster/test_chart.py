"""The chart, installed for two teams by the real `helm`."""

import json
import uuid

import pytest

from tests.support.admin import holds, path_of
from tests.support.commands import Command, invoke
from tests.support.helm import helm, rendered
from tests.support.prometheus import free_address, get
from tests.support.puppets import (
    driver,
    make_exit,
    run_spec,
    spawn,
    template,
    wait_until_running,
    workers,
)
from tests.support.runs import Run
from tests.support.tenant import Tenant, is_running
from tests.support.waiting import wait_for


class Release:
    def __init__(self, admin):
        self.admin, self.name = admin, f"h-{uuid.uuid4().hex[:6]}"
        self.namespaces = [f"{self.name}-{team}" for team in ("sales", "risk")]

    def values(self, cpu=2):
        quota = {"flavor": self.name, "nominal": {"cpu": cpu, "memory": "1Gi"}}
        queues = [{"name": "main", "quotas": [quota | {"borrowingLimit": {"cpu": 0}}]}]
        team = {"cohort": self.name, "queues": queues, "pages": {"actions": True}}
        return {
            "teams": [{"namespace": each, **team} for each in self.namespaces],
            "flavors": [{"name": self.name}],
            "priorityClasses": [{"name": self.name, "value": 5}],
            # The sandbox has no image of the command, so the tests run it in the pods' place.
            "controller": {"enabled": True, "replicas": 0},
            "sweep": {"enabled": True, "finishedFor": "0s", "schedule": "0 0 29 2 *"},
        }

    def helm(self, verb, *options, values=None):
        arguments = verb, self.name, f"--namespace={self.name}", *options
        done = helm(*arguments, values=values, kubeconfig=self.admin.sandbox.kubeconfig)
        assert done.returncode == 0, done.stderr
        return done.stdout


@pytest.fixture
def release(admin):
    release = Release(admin)
    yield release
    release.helm("uninstall", "--ignore-not-found")
    for name in (release.name, *release.namespaces):
        admin.request("DELETE", path_of("Namespace", None, name), missing_ok=True)


@pytest.fixture
def teams(release, admin, tmp_path):
    release.helm("install", "--create-namespace", values=release.values())
    teams = [Tenant(admin, tmp_path, installed=each) for each in release.namespaces]
    for team in teams:
        wait_for(lambda team=team: holds(team.get("LocalQueue", "main"), "Active"))
    yield teams
    for team in teams:
        violations = team.auditor.violations()
        team.close()
        assert violations == []


def submit(team, script="true"):
    return Run(team, run_spec(team.namespace, driver(template(team.images.tiny, script))))


def as_in_its_pod(release, team, folder, command):
    """The kubeconfig of the command's account, and the arguments that the chart gives it."""
    objects, name = (
        rendered(release.name, release.name, **release.values()),
        f"{release.name}-{command}",
    )
    owner = objects.get(("Deployment", name)) or objects["CronJob", name]["spec"]["jobTemplate"]
    pod = owner["spec"]["template"]["spec"]
    token = release.admin.kubectl("create", "token", "-n", release.name, pod["serviceAccountName"])
    (folder / command).write_text(json.dumps(team.kubeconfig_for({"token": token.strip()})))
    verb, *arguments = pod["containers"][0]["args"]
    return verb, folder / command, *arguments


def test_each_team_runs_jobs_and_may_not_touch_the_others(teams, admin):
    for team, other in (teams, reversed(teams)):
        code, table, _ = invoke("doctor", team.kubeconfig)
        assert (code, "Fix:" in table) == (0, False), table
        assert submit(team).reconcile().finish().result["outcome"] == "succeeded"

        def may(account, namespace, team=team):
            user = f"--as=system:serviceaccount:{team.namespace}:{account}"
            return set(admin.kubectl("auth", "can-i", "--list", user, "-n", namespace).split())

        for account in ("airflow", "spark-driver", "airflow-viewer"):
            assert "pods" in may(account, team.namespace)
            assert not may(account, other.namespace) & {
                *("pods", "pods/log", "secrets", "configmaps", "workloads.kueue.x-k8s.io")
            }
        code, _, errors = invoke("list", team.kubeconfig, "-n", other.namespace)
        assert (code, "is forbidden" in errors) == (1, True)


def test_an_upgrade_leaves_runs_in_flight_alone_and_uninstalling_keeps_the_namespaces(
    release, teams
):
    sales, _ = teams
    shape = template(sales.images.tiny)
    running = Run(sales, run_spec(sales.namespace, driver(shape), workers(shape, 1))).reconcile()
    wait_until_running(sales, spawn(sales, running.name, "worker"))
    waiting = submit(sales).reconcile()
    waiting.story.wait_for("Waiting in queue")

    release.helm("upgrade", values=release.values(cpu=3.5))

    assert waiting.finish().result["outcome"] == "succeeded"
    assert is_running(sales.get("Pod", "worker"))
    make_exit(sales, running.driver, 0)
    result = running.finish().result
    assert (result["outcome"], result["attempts"]) == ("succeeded", 1)
    assert running.story.matching("WARNING") == []

    release.helm("uninstall")

    for team in teams:
        assert team.get("Namespace", team.namespace)["status"]["phase"] == "Active"
        assert team.get("Role", "airflow-kueue") is None
        wait_for(lambda team=team: not team.get("ClusterQueue", f"{team.namespace}-main"))


def test_the_controller_and_the_sweep_serve_every_team(release, teams, tmp_path):
    runs, address = [submit(team) for team in teams], free_address()

    with Command(*as_in_its_pod(release, teams[0], tmp_path, "controller"), "--listen", address):
        for run in runs:
            run.wait_until("Finished")
        assert get(address, "/readyz").is_success
    code, _, errors = invoke(*as_in_its_pod(release, teams[0], tmp_path, "sweep"))

    assert code == 0, errors
    for team in teams:
        wait_for(lambda team=team: not team.leftovers())


def test_it_takes_over_what_was_applied_without_helm(release, admin, tmp_path):
    admin.kubectl("create", "namespace", release.name)
    (tmp_path / "plain.yaml").write_text(release.helm("template", values=release.values()))
    admin.kubectl("apply", "-f", tmp_path / "plain.yaml")
    path = path_of("ClusterQueue", None, f"{release.namespaces[0]}-main")
    before = admin.request("GET", path)

    release.helm("install", "--take-ownership", values=release.values())

    after = admin.request("GET", path)
    assert (after["metadata"]["uid"], after["spec"]) == (before["metadata"]["uid"], before["spec"])
    assert after["metadata"]["annotations"]["meta.helm.sh/release-name"] == release.name
