"""What a task's tab shows: its run as the cluster has it, or else as the task last saw it."""

from dataclasses import dataclass

from pydantic import ValidationError

from airflow_provider_kueue.hooks import xcoms
from airflow_provider_kueue.inspection.descriptions import Description, describe
from airflow_provider_kueue.kube.names import is_dns_label
from airflow_provider_kueue.lifecycle.stored import UnreadableError, check_format
from airflow_provider_kueue.plugin import xcom_rows
from airflow_provider_kueue.plugin.asking import TROUBLES, ask, plainly
from airflow_provider_kueue.plugin.xcom_rows import TaskKey
from airflow_provider_kueue.triggers.order import Order


@dataclass(frozen=True)
class Tab:
    run: Description | None = None
    notice: str = ""
    trouble: str = ""


def read(task: TaskKey) -> Tab:
    try:
        order = _order(task)
        if order is None:
            return Tab(
                notice="This task has no Kueue run. If it failed to submit one, its log says why."
            )
        if history := xcom_rows.history_of(task, order.workload_uid or ""):
            check_format(history, f"the XCom {xcoms.HISTORY}")
            return Tab(Description(**history))
    except (UnreadableError, ValidationError) as error:
        return Tab(trouble=f"What the task has stored can't be read: {error}")
    try:
        run = ask(order.kubernetes_conn_id, lambda cluster: describe(cluster, order.ref))
    except TROUBLES as trouble:
        return Tab(trouble=plainly(trouble))
    gone = f"Workload {order.workload} has gone from namespace {order.namespace}."
    return Tab(run) if run else Tab(notice=f"{gone} The task's log has what happened to it.")


def _order(task: TaskKey) -> Order | None:
    if (stored := xcom_rows.own(task, xcoms.ORDER)) is None:
        return None
    check_format(stored, f"the XCom {xcoms.ORDER}")
    order = Order(**stored)
    if not (is_dns_label(order.namespace) and is_dns_label(order.workload)):
        raise UnreadableError(f"the XCom {xcoms.ORDER} names no Workload")
    return order
