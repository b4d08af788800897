"""How the private Airflow is configured."""

import json
import os
import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path

from cryptography.fernet import Fernet

LOOPBACK = "127.0.0.1"
# Airflow takes its host name only from a function, and by default from one that asks DNS.
HOSTNAME_MODULE = "sandbox_hostname"
_LOCAL_BUNDLE = "airflow.dag_processing.bundles.local.LocalDagBundle"

Config = Mapping[str, object]
"""By `section.option`."""


def defaults(dags: Sequence[Path], api_port: int, log_port: int) -> Config:
    url = f"http://{LOOPBACK}:{api_port}"
    bundles = [
        {"name": f"dags-{number}", "classpath": _LOCAL_BUNDLE, "kwargs": {"path": str(path)}}
        for number, path in enumerate(dags)
    ]
    return {
        "core.load_examples": False,
        "core.dags_are_paused_at_creation": False,
        "core.executor": "LocalExecutor",
        "core.parallelism": 8,
        "core.max_active_tasks_per_dag": 128,
        "core.hostname_callable": f"{HOSTNAME_MODULE}.hostname",
        "core.execution_api_server_url": f"{url}/execution/",
        "core.fernet_key": Fernet.generate_key().decode(),
        "api.host": LOOPBACK,
        "api.port": api_port,
        "api.base_url": url,
        "api.workers": 1,
        "api.secret_key": secrets.token_hex(32),
        "api_auth.jwt_secret": secrets.token_hex(32),
        "database.check_migrations": False,
        "logging.colored_console_log": False,
        "logging.worker_log_server_port": log_port,
        "logging.trigger_log_server_port": log_port,
        "logging.triggerer_log_server_port": log_port,  # As Airflow 3.1 spells it for reading.
        "scheduler.use_job_schedule": False,
        "scheduler.scheduler_idle_sleep_time": 0.5,
        "scheduler.trigger_timeout_check_interval": 2,
        "triggerer.job_heartbeat_sec": 1,
        "workers.min_heartbeat_interval": 2,
        "dag_processor.dag_bundle_config_list": json.dumps(bundles),
        "dag_processor.parsing_processes": 1,
        # Each parse costs a process. Restart the DAG processor to have a changed file read.
        "dag_processor.min_file_process_interval": 3600,
        # On two busy cores, Airflow's own limits would fail what is only slow.
        "core.dagbag_import_timeout": 180,
        "dag_processor.dag_file_processor_timeout": 200,
        "workers.execution_api_timeout": 60,
    }


def logins(users: Mapping[str, str], passwords: Path) -> Config:
    if not users:
        return {"core.simple_auth_manager_all_admins": True}
    return {
        "core.simple_auth_manager_users": ",".join(map(":".join, users.items())),
        "core.simple_auth_manager_passwords_file": passwords,
    }


def environment(home: Path, python: Path, config: Config) -> dict[str, str]:
    """Built from nothing, so that the caller's Airflow, cluster and proxy are out of reach."""
    options = {
        "AIRFLOW__" + name.replace(".", "__").upper(): str(value) for name, value in config.items()
    }
    return options | {
        "AIRFLOW_HOME": str(home),
        "AWS_EC2_METADATA_DISABLED": "true",
        "HOME": str(home),
        "KUBECONFIG": os.devnull,
        "LANG": "C.UTF-8",
        "PATH": os.pathsep.join([str(python.parent), os.environ.get("PATH", os.defpath)]),
        "PYTHONUNBUFFERED": "1",
    }
