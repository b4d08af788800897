"""The alert rules and the workflow, each under its own tool."""

from pathlib import Path

import pytest
import yaml

from sandbox.commands import run
from sandbox.plain_manifests import CHART
from sandbox.state import REPOSITORY
from sandbox.tools import tool


@pytest.mark.cluster  # Like the sandbox, Debian's promtool needs Linux.
def test_every_alert_fires_when_it_is_due_and_is_in_the_manual():
    cases = Path(__file__).with_name("alerts_test.yaml")
    [group] = yaml.safe_load((CHART / "files/alerts.yaml").read_text())["groups"]

    assert "SUCCESS" in run(tool("promtool"), "test", "rules", cases)
    for page in (cases, REPOSITORY / "docs/operations/metrics.md"):
        assert [it["alert"] for it in group["rules"] if it["alert"] not in page.read_text()] == []


def test_the_workflow_passes_actionlint():
    assert run(tool("actionlint"), REPOSITORY / ".github/workflows/ci.yml", cwd=REPOSITORY) == ""
