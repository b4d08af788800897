"""What Airflow's provider discovery reads."""

from typing import Any

from airflow_provider_kueue import __version__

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
        "operators": _modules("operators.spark", "operators.sweep"),
        "sensors": _modules("sensors.run"),
        "triggers": _modules("triggers.run"),
    }


def _modules(*names: str) -> list[dict[str, Any]]:
    modules = [f"airflow_provider_kueue.{name}" for name in names]
    return [{"integration-name": _INTEGRATION, "python-modules": modules}]
