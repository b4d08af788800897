"""What the chart renders and refuses, with no cluster."""

import json
import re

import pytest
import yaml

from airflow_provider_kueue.version import __version__
from sandbox.plain_manifests import CHART, DEPLOY, HEADINGS, generate
from sandbox.state import REPOSITORY
from tests.support.helm import helm, rendered

QUOTA = {"flavor": "a", "nominal": {"cpu": 1}}
IN_SALES = {"kind": "ServiceAccount", "name": "airflow", "namespace": "sales"}


def team(*queues, namespace="sales", **fields):
    return {"namespace": namespace, "queues": list(queues), **fields}


def queue(*quotas, name="main", **fields):
    return {"name": name, "quotas": list(quotas), **fields}


@pytest.mark.parametrize("name", HEADINGS)
def test_the_plain_manifests_are_those_of_the_chart(name):
    assert (DEPLOY / name).read_text() == generate(name), "run `make manifests`"


def test_the_chart_passes_lint_and_has_the_packages_version():
    done = helm("lint", "--strict", CHART, f"--values={DEPLOY / 'plain-values.yaml'}")
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())

    assert done.returncode == 0, done.stdout
    assert chart["version"] == chart["appVersion"] == __version__


def test_the_examples_of_values_render():
    commented = re.search(r"^teams: \[\]\n((?:#.*\n)+)", (CHART / "values.yaml").read_text(), re.M)
    manual = re.search(
        r"```yaml\n(.*?)```", (REPOSITORY / "docs/operations/install.md").read_text(), re.S
    )

    for text in ("teams:\n" + re.sub("(?m)^#", "", commented[1]), manual[1]):
        assert ("ClusterQueue", "sales-main") in rendered(**yaml.safe_load(text))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({}, "'/teams': minItems"),
        ({"teams": [team(namespace="Sales")]}, "'/teams/0/namespace'"),
        ({"teams": [team(quota={})]}, "'/teams/0': additional properties 'quota'"),
        ({"teams": [team(), team()]}, "teams[1].namespace: sales is also another team's"),
        ({"teams": [team({"name": "main"})]}, "teams[0].queues[0]: give it quotas"),
        ({"teams": [team(queue(QUOTA), queue(QUOTA))]}, "queues[1].name: the team has two"),
        (
            {
                "teams": [
                    team(queue(QUOTA, name="b-c")),
                    team(queue(QUOTA, name="c"), namespace="sales-b"),
                ]
            },
            "teams[1].queues[0]: ClusterQueue sales-b-c has quotas in two places",
        ),
        (
            {"teams": [team(queue(QUOTA | {"nominal": {"memory": "8GB"}}))]},
            "'/teams/0/queues/0/quotas/0/nominal/memory'",
        ),
        (
            {"teams": [team(queue(QUOTA, {"flavor": "b", "nominal": {"memory": "1Gi"}}))]},
            "quotas[1].nominal: list the same resources for each flavor (cpu)",
        ),
        (
            {"teams": [team(queue(QUOTA | {"borrowingLimit": {"cpu": 0}}))]},
            "borrowingLimit: it needs a cohort",
        ),
        (
            {"teams": [team(queue(QUOTA | {"lendingLimit": {"gpu": 1}}), cohort="all")]},
            "lendingLimit: add gpu to nominal",
        ),
        (
            {"teams": [team(airflow={"subjects": [{"kind": "ServiceAccount", "name": "a"}]})]},
            "missing property 'namespace'",
        ),
        ({"teams": [team(), team(namespace="viewer-sales")]}, "bindings of the same name"),
        ({"teams": [team(driver={"name": "airflow"})]}, "driver.name: airflow is Airflow's"),
        ({"teams": [team(queue(QUOTA, preemption={"within": "Never"}))]}, "0/preemption'"),
        (
            {"teams": [team(), team(namespace="risk", airflow={"subjects": [IN_SALES]})]},
            "teams[1].airflow.subjects: team sales could run pods as airflow",
        ),
        ({"teams": [team(pages={"enabled": False, "actions": True})]}, "Set pages.enabled"),
        (
            {"teams": [team(), team(namespace="platform")], "sweep": {"enabled": True}},
            "Install into a namespace that is no team's",
        ),
        ({"teams": [team()], "monitoring": {"grafanaDashboard": True}}, "Set controller.enabled"),
    ],
)
def test_bad_values_are_named(values, message):
    done = helm("template", "kueue", "--namespace=platform", values=values)

    assert done.returncode == 1
    assert message in done.stderr


@pytest.mark.parametrize("name", ["2024", "no", "null", "1e3"])
def test_names_that_yaml_would_read_as_something_else_stay_text(name):
    text = 'a: "b"\n# {{ c }}'
    objects = rendered(
        teams=[team(queue(QUOTA, name=name), namespace=name, cohort=name, driver={"name": name})],
        priorityClasses=[{"name": name, "value": 2_000_000_000, "description": text}],
    )

    assert objects["LocalQueue", name]["metadata"]["namespace"] == name
    assert objects["ClusterQueue", f"{name}-{name}"]["spec"]["cohortName"] == name
    assert objects["RoleBinding", "spark-driver"]["subjects"] == [
        {"kind": "ServiceAccount", "name": name, "namespace": name}
    ]
    priority = objects["WorkloadPriorityClass", name]
    assert (priority["value"], priority["description"]) == (2_000_000_000, text)


def test_a_team_may_bring_its_own_namespace_accounts_and_cluster_queue():
    subjects = [{"kind": "Group", "name": "oidc:data eng"}]
    own = team(
        {"name": "main", "clusterQueue": "shared"},
        createNamespace=False,
        airflow={"subjects": subjects},
        pages={"enabled": False},
    )

    objects = rendered(teams=[own], flavors=[], priorityClasses=[])

    assert objects["RoleBinding", "airflow-kueue"]["subjects"] == subjects
    assert objects["LocalQueue", "main"]["spec"] == {"clusterQueue": "shared"}
    assert {key for key in objects if "Role" not in key[0]} == {
        ("LocalQueue", "main"),
        ("ServiceAccount", "spark-driver"),
    }


def test_monitoring_carries_the_rules_and_the_dashboard_unchanged():
    objects = rendered(
        teams=[team()],
        controller={"enabled": True},
        monitoring={"prometheusOperator": True, "grafanaDashboard": True, "labels": {"a": "b"}},
    )

    rules, monitor = (
        objects["PrometheusRule", "airflow-kueue"],
        objects["PodMonitor", "airflow-kueue-controller"],
    )
    pod = objects["Deployment", "airflow-kueue-controller"]["spec"]["template"]
    [dashboard] = objects["ConfigMap", "airflow-kueue-dashboard"]["data"].values()
    assert rules["spec"] == yaml.safe_load((CHART / "files/alerts.yaml").read_text())
    assert json.loads(dashboard) == json.loads((CHART / "files/dashboard.json").read_text())
    assert rules["metadata"]["labels"] == monitor["metadata"]["labels"] == {"a": "b"}
    assert monitor["spec"]["selector"]["matchLabels"] == pod["metadata"]["labels"]
    assert (
        monitor["spec"]["podMetricsEndpoints"][0]["port"]
        == pod["spec"]["containers"][0]["ports"][0]["name"]
    )
