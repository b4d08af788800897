"""The commands that take a job: `render` and `run`."""

import argparse
import asyncio
import json
import sys
import uuid
from collections.abc import Callable
from functools import partial
from typing import Any

import yaml

from airflow_provider_kueue.cli import common
from airflow_provider_kueue.cli.progress_bar import progress_bar
from airflow_provider_kueue.history import sizing
from airflow_provider_kueue.jobs.command_line import add_job_arguments, build_spec
from airflow_provider_kueue.kube.credentials import default_namespace
from airflow_provider_kueue.kube.errors import ClusterError
from airflow_provider_kueue.kube.names import unique_name
from airflow_provider_kueue.kueue.roles import RunSpec, SpecError, Upload
from airflow_provider_kueue.lifecycle.cancel import (
    cancel_and_delete,
    delete_failed_submission,
    delete_run,
    start_deletion,
)
from airflow_provider_kueue.lifecycle.cluster import Cluster
from airflow_provider_kueue.lifecycle.progress_log import Log
from airflow_provider_kueue.lifecycle.runner import Runner
from airflow_provider_kueue.lifecycle.submit import submit
from airflow_provider_kueue.lifecycle.uploads import upload_all
from airflow_provider_kueue.reconcile import manifests
from airflow_provider_kueue.state.policy import Policy
from airflow_provider_kueue.state.report import Report
from airflow_provider_kueue.state.run import RunRef
from airflow_provider_kueue.state.usage import Progress
from airflow_provider_kueue.status.failures import explain_failure
from airflow_provider_kueue.status.wait_log import log_wait

_INTERRUPT_TIMEOUT = 10


def add_render_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", choices=("yaml", "json"), default="yaml")
    parser.add_argument("--strict", action="store_true", help="fail if there is any warning")
    add_job_arguments(parser)


def render(args: argparse.Namespace) -> int:
    """Print the objects that a run would create. It needs no cluster."""
    spec = build_spec(args, name_run=unique_name, default_namespace=lambda: "default")
    items = manifests.preview(spec)
    if args.strict and spec.warnings:
        raise SpecError(*spec.warnings)
    for warning in spec.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    text = json.dumps({"apiVersion": "v1", "kind": "List", "items": items}, indent=2)
    if args.output == "yaml":
        # By way of JSON, so that parts which objects share are written out and not as aliases.
        text = yaml.safe_dump(json.loads(text), sort_keys=False, width=1000).rstrip("\n")
    print(text)
    return 0


def add_run_job_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_cluster_arguments(parser)
    add_job_arguments(parser)


def run(args: argparse.Namespace) -> int:
    """Run a job to its end, without Airflow. The log goes to stderr, and the result to stdout."""
    config = common.cluster_config(args)
    spec = build_spec(
        args,
        name_run=lambda readable: unique_name(readable, uuid.uuid4().hex),
        default_namespace=lambda: default_namespace(config),
    )
    log = common.stderr_log()
    for warning in spec.warnings:
        log.warning("%s", warning)
    upload_all(spec.uploads, _open_storage, log)
    with progress_bar() as show_progress:
        log = common.stderr_log()  # Its lines now go above the bar.
        report = common.with_cluster(args, lambda cluster: _run(cluster, spec, log, show_progress))
    if report is None:
        return 130
    print(json.dumps(report.result, indent=2))
    assert report.verdict
    return {None: 0, "spec": 2}.get(report.verdict.fault, 1)


def _open_storage(upload: Upload) -> tuple[Any, str]:
    """With the environment's credentials, as there are no Airflow connections here."""
    import fsspec

    storage, path = fsspec.url_to_fs(upload.url)
    return storage, path


async def _run(
    cluster: Cluster, spec: RunSpec, log: Log, show_progress: Callable[[Progress], None] | None
) -> Report | None:
    """None if it was interrupted."""
    ref = RunRef(spec.namespace, spec.name)
    this = asyncio.current_task()
    assert this
    common.on_interrupt(this.cancel, ignore_more=True)
    try:
        ref = (await submit(cluster, spec, Policy(), log)).ref
        while_queued = partial(log_wait, cluster, log)
        runner = Runner(cluster, ref, log, while_queued=while_queued, show_progress=show_progress)
        report = await runner.reconcile()
        await _explain(cluster, report, log)
    except asyncio.CancelledError:
        this.uncancel()
        log.warning("Interrupted. Deleting Workload %s", spec.name)
        await start_deletion(cluster, ref, _INTERRUPT_TIMEOUT)
        common.exit_on_interrupt()
        log.info("Waiting for its pods to stop. Kubernetes completes this if you interrupt again")
        await cancel_and_delete(cluster, ref, "The command was interrupted", _INTERRUPT_TIMEOUT)
        return None
    except ClusterError:
        if ref.uid:
            await delete_failed_submission(cluster, ref)
        raise
    await delete_run(cluster, ref)
    return report


async def _explain(cluster: Cluster, report: Report, log: Log) -> None:
    """The evidence for a failure is in the log already."""
    if report.result["outcome"] == "failed":
        if cause := (await explain_failure(cluster.api, report)).cause:
            log.warning("%s", cause.text)
    elif report.summary:
        for advice in sizing.advise(report.summary, sizing.remember(report.summary)):
            log.warning("%s", advice)
