"""The driver's headless Service. Executors use the pod's address, unless the job configures one."""

from airflow_provider_kueue.inputs.queueing import Queueing
from airflow_provider_kueue.kube.objects import Json
from airflow_provider_kueue.kueue import marks
from airflow_provider_kueue.spark.conf import Conf
from airflow_provider_kueue.spark.driver import driver_ports
from airflow_provider_kueue.spark.job import K8S

_PREFIX = K8S + "driver.service."


def driver_service(conf: Conf, run: str) -> Json | None:
    wanted = conf.under(_PREFIX).keys() - {"deleteOnTermination"}
    # The Workload owns the Service, so the driver needs no right to delete one.
    conf.set_default(_PREFIX + "deleteOnTermination", "false")
    if not wanted:
        return None
    metadata: Json = {"name": f"{run}-driver-svc"}
    for kind in ("labels", "annotations"):
        for name, key in conf.under(f"{_PREFIX}{kind.removesuffix('s')}.").items():
            path, findings = conf.origin(key), conf.findings
            if Queueing().sift(kind, name, conf[key], role="", path=path, findings=findings):
                metadata.setdefault(kind, {})[name] = conf[key]
    spec: Json = {
        "clusterIP": "None",
        "selector": {marks.RUN: run, marks.ROLE: "driver"},
        "publishNotReadyAddresses": conf.flag(_PREFIX + "publishNotReadyAddresses", default=True),
        "ports": [
            {"name": each["name"], "port": each["containerPort"]} for each in driver_ports(conf)
        ],
    }
    if families := conf.items(_PREFIX + "ipFamilies"):
        spec["ipFamilies"] = families
    if policy := conf.text(_PREFIX + "ipFamilyPolicy"):
        spec["ipFamilyPolicy"] = policy
    return {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}
