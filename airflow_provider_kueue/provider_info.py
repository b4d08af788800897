"""What Airflow's provider discovery reads."""

from typing import Any

from airflow_provider_kueue.version import __version__

_INTEGRATION = "Kueue"


def get_provider_info() -> dict[str, Any]:
    return {
        "package-name": "airflow-provider-kueue",
        "name": "Kueue",
        "description": "Run Spark on Kubernetes inside Kueue quota.",
        "versions": [__version__],
        "integrations": [
            {
                "integration-name": _INTEGRATION,
                "external-doc-url": "https://kueue.sigs.k8s.io/",
                "tags": ["software"],
            }
        ],
        "operators": _modules("operators.spark", "operators.pods", "operators.sweep"),
        "sensors": _modules("sensors.run", "sensors.workload"),
        "triggers": _modules("triggers.run", "triggers.workload"),
    }


def _modules(*names: str) -> list[dict[str, Any]]:
    modules = [f"airflow_provider_kueue.{name}" for name in names]
    return [{"integration-name": _INTEGRATION, "python-modules": modules}]
