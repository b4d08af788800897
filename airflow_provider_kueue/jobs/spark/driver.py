"""The driver pod, as `spark-submit` builds it, and how its executors reach it.

The pod names nothing that varies by attempt, so that a rerun can start from the same template.
"""

from airflow_provider_kueue.jobs.common.credentials import (
    Generated,
    Verbatim,
    WithReferences,
    escape,
)
from airflow_provider_kueue.jobs.common.metadata import Queueing
from airflow_provider_kueue.jobs.common.validation import child, to_count
from airflow_provider_kueue.jobs.spark import volumes
from airflow_provider_kueue.jobs.spark.application import Application
from airflow_provider_kueue.jobs.spark.driver_files import PROPERTIES_FILE, RUN_FOLDER
from airflow_provider_kueue.jobs.spark.job import IMAGE, K8S, Conf, SparkJob, env_prefix
from airflow_provider_kueue.jobs.spark.pods import (
    APP_ID_LABEL,
    Pod,
    app_name_label,
    secret_variables,
)
from airflow_provider_kueue.jobs.spark.sizing import INSTANCES, to_mebibytes
from airflow_provider_kueue.kube.names import is_label_value
from airflow_provider_kueue.kube.objects import Json
from airflow_provider_kueue.kueue import well_known

# The variables that the driver gets from the downward API, and the field that each holds.
_DOWNWARD = {
    "SPARK_APPLICATION_ID": f"metadata.labels['{APP_ID_LABEL}']",
    "SPARK_DRIVER_BIND_ADDRESS": "status.podIP",
    "SPARK_DRIVER_POD_NAME": "metadata.name",
    "SPARK_RUN_ATTEMPT": f"metadata.annotations['{well_known.ATTEMPT}']",
    "SPARK_GRANTED_EXECUTORS": f"metadata.annotations['{well_known.granted_count('executor')}']",
}

_HOSTNAME = "SPARK_LOCAL_HOSTNAME"
_RETRY_LIMIT = "KUBERNETES_REQUEST_RETRY_BACKOFFLIMIT"
# Spark's client waits 0.1 s, doubling up to 3.2 s, so these last 15 minutes, as our own do.
_RETRIES = 286
# Longer than the API server waits for a webhook: the client doesn't retry its own timeouts.
_REQUEST_TIMEOUT_MS = 40_000

_UI_PORT, _DEFAULT_UI_PORT = "spark.ui.port", 4040

_SERVICE = K8S + "driver.service."


def attempt_settings(run: str, *, host: str | None, partial_admission: bool) -> dict[str, str]:
    """The settings that are known only as the pod starts, for the kubelet to fill in."""
    settings = {
        "spark.app.id": "$(SPARK_APPLICATION_ID)",
        **({"spark.driver.host": host} if host else {}),
        K8S + "driver.pod.name": "$(SPARK_DRIVER_POD_NAME)",
        K8S + "executor.podNamePrefix": f"{run}-$(SPARK_RUN_ATTEMPT)",
    }
    return settings | ({INSTANCES: "$(SPARK_GRANTED_EXECUTORS)"} if partial_admission else {})


def complete_driver(
    pod: Pod, job: SparkJob, conf: Conf, application: Application, per_attempt: dict[str, str]
) -> None:
    args = _args(job, conf, application, per_attempt)
    env = _env(conf, application, per_attempt)
    pod.overlay(
        {"metadata": {"labels": _labels(job, conf)}},
        {"spec": {"imagePullSecrets": [{"name": n} for n in conf.items(IMAGE + ".pullSecrets")]}},
        volumes.configured_mounts(conf, "driver").template("driver"),
        container={"args": args, "ports": driver_ports(conf)},
    )
    pod.overlay(
        volumes.scratch_mounts(conf, pod.container).template("driver"), container={"env": env}
    )
    for index, argument in enumerate(job.application_args):
        pod.warn_of_references(argument, child("application arguments", index))
    for key in conf.under(env_prefix("driver")).values():
        pod.warn_of_references(conf.for_pod(key), conf.origin(key))


def driver_ports(conf: Conf) -> list[Json]:
    block_manager = conf.first_of("spark.driver.blockManager.port", "spark.blockManager.port")
    numbers = {
        "driver-rpc-port": _port(conf, "spark.driver.port", 7078),
        "blockmanager": _port(conf, block_manager, 7079),
        "spark-ui": _port(conf, _UI_PORT, _DEFAULT_UI_PORT),
    }
    conf["spark.driver.port"] = str(numbers["driver-rpc-port"])
    conf["spark.driver.blockManager.port"] = str(numbers["blockmanager"])
    return [
        {"name": name, "containerPort": number, "protocol": "TCP"}
        for name, number in numbers.items()
        if number  # Spark picks a free port for 0.
    ]


def ui_port(conf: Conf) -> int | None:
    """None if the UI is off, or if Spark picks the port."""
    is_off = conf.text("spark.ui.enabled").lower() == "false"
    return None if is_off else _port(conf, _UI_PORT, _DEFAULT_UI_PORT) or None


def measure_memory(conf: Conf) -> None:
    """By default Spark looks only at the heap, and only at each heartbeat."""
    if ui_port(conf):
        conf.set_default("spark.executor.processTreeMetrics.enabled", "true")
        conf.set_default("spark.executor.metrics.pollingInterval", "2s")


def from_field(name: str, path: str) -> Json:
    return {"name": name, "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": path}}}


def _port(conf: Conf, key: str, default: int) -> int:
    number = conf.read(key, to_count)
    if number is not None and number > 65535:
        conf.refuse(key, "is not a port; use a number up to 65535")
    return default if number is None else number


def _labels(job: SparkJob, conf: Conf) -> dict[str, str]:
    labels = {"spark-role": "driver", "spark-app-name": app_name_label(conf)}
    if job.spark_version and is_label_value(job.spark_version):
        labels["spark-version"] = job.spark_version
    return labels


def _args(
    job: SparkJob, conf: Conf, application: Application, per_attempt: dict[str, str]
) -> list[str]:
    args: list[str] = [Generated("driver")]
    if job.proxy_user:
        args += ["--proxy-user", Verbatim(job.proxy_user)]
    args += ["--properties-file", Generated(f"{RUN_FOLDER}/{PROPERTIES_FILE}")]
    for key, value in per_attempt.items():
        args += ["--conf", Generated(f"{key}={value}")]
    for key in sorted(conf):
        if conf[key] != conf[key].strip():  # Spark trims what it reads from a properties file.
            args += ["--conf", Verbatim(f"{key}={conf[key]}")]
    if application.java_class:
        args += ["--class", Generated(escape(application.java_class))]
    given = (it if isinstance(it, WithReferences) else Verbatim(it) for it in job.application_args)
    return [*args, Verbatim(application.resource), *given]


def _env(conf: Conf, application: Application, per_attempt: dict[str, str]) -> list[Json]:
    values = {name: conf.for_pod(key) for name, key in conf.under(env_prefix("driver")).items()}
    if application.language == "python":
        python = "spark.pyspark.python"
        driver_python = conf.first_of("spark.pyspark.driver.python", python)
        keys = {"PYSPARK_PYTHON": python, "PYSPARK_DRIVER_PYTHON": driver_python}
        values |= {name: conf.for_pod(key) for name, key in keys.items() if key in conf}
    downward = [
        from_field(name, path)
        for name, path in _DOWNWARD.items()
        if name != "SPARK_GRANTED_EXECUTORS" or INSTANCES in per_attempt
    ]
    literal = [{"name": name, "value": value} for name, value in values.items()]
    return [*literal, *secret_variables(conf, "driver"), *downward]


def advertise_address(driver: Pod, conf: Conf, *, has_service: bool) -> None:
    """Spark needs brackets around an IPv6 address, and adds them only to this variable's."""
    # Otherwise Spark 4.3 advertises the bare address that it binds to, even with a Service.
    conf.set_default(K8S + "executor.useDriverPodIP", "false")
    if has_service:
        return
    if driver.has_variable(_HOSTNAME):
        reason = f"{_HOSTNAME} is ignored: executors reach the driver at its pod's address"
        conf.findings.warn("driver pod", reason)
    driver.overlay(container={"env": [from_field(_HOSTNAME, "status.podIP")]})


def retry_through_outages(driver: Pod, conf: Conf) -> None:
    """While Kueue's webhook is down no pod can be created, and Spark 4 gives up within seconds.

    Its client retries only server errors and lost connections, so refusals and crashes still count.
    """
    conf.set_default(K8S + "driver.requestTimeout", str(_REQUEST_TIMEOUT_MS))
    if not driver.has_variable(_RETRY_LIMIT):
        driver.overlay(container={"env": [{"name": _RETRY_LIMIT, "value": Generated(_RETRIES)}]})


def limit_memory(driver: Pod, job: SparkJob) -> None:
    """Kueue counts the request, so a higher limit takes no more quota."""
    if not job.driver_memory_limit:
        return
    sizes, origin = driver.container["resources"], job.driver_memory_limit.origin
    with job.findings.at(origin):
        limit, request = to_mebibytes(job.driver_memory_limit.value), sizes["requests"]["memory"]
        if limit < to_mebibytes(request):
            job.findings.warn(origin, f"ignored: it is below the request, {request}")
        else:
            driver.overlay(container={"resources": {"limits": {"memory": f"{limit}Mi"}}})


def driver_service(conf: Conf, run: str) -> Json | None:
    """A headless Service, if the job configures one. Otherwise executors use the pod's address."""
    wanted = conf.under(_SERVICE).keys() - {"deleteOnTermination"}
    # The Workload owns the Service, so the driver needs no right to delete one.
    conf.set_default(_SERVICE + "deleteOnTermination", "false")
    if not wanted:
        return None
    metadata: Json = {"name": f"{run}-driver-svc"}
    for kind in ("labels", "annotations"):
        for name, key in conf.under(f"{_SERVICE}{kind.removesuffix('s')}.").items():
            path, findings = conf.origin(key), conf.findings
            if Queueing().keeps(kind, name, conf[key], role="", path=path, findings=findings):
                metadata.setdefault(kind, {})[name] = conf[key]
    spec: Json = {
        "clusterIP": "None",
        "selector": {well_known.RUN: run, well_known.ROLE: "driver"},
        "publishNotReadyAddresses": conf.flag(_SERVICE + "publishNotReadyAddresses", default=True),
        "ports": [
            {"name": each["name"], "port": each["containerPort"]} for each in driver_ports(conf)
        ],
    }
    if families := conf.items(_SERVICE + "ipFamilies"):
        spec["ipFamilies"] = families
    if policy := conf.text(_SERVICE + "ipFamilyPolicy"):
        spec["ipFamilyPolicy"] = policy
    return {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}
