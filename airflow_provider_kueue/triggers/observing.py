"""What the Workload trigger does in the triggerer."""

from typing import Any

from airflow_provider_kueue.errors import SpecError
from airflow_provider_kueue.kube.failures import ClusterError
from airflow_provider_kueue.lifecycle.narrator import Log
from airflow_provider_kueue.lifecycle.stored import FORMAT, check_format
from airflow_provider_kueue.triggers.connecting import connect
from airflow_provider_kueue.triggers.inquiry import Inquiry


async def observe(arguments: dict[str, Any], log: Log) -> dict[str, Any]:
    """Returns the trigger's event."""
    try:
        check_format(arguments, "the trigger")
        inquiry = Inquiry(**arguments)
        async with connect(inquiry.kubernetes_conn_id) as cluster:
            standing = await inquiry.carry_out(cluster, log)
    except (ClusterError, SpecError) as error:
        return {"version": FORMAT, "error": str(error)}
    return standing.model_dump()
