"""The labels, annotations and gates on a run's objects. Runs in flight carry them: never rename."""

from airflow_provider_kueue.kube.objects import Json
from airflow_provider_kueue.kube.pods import Pod

OWNER = "airflow-kueue"
PREFIX = OWNER + "/"

# Labels.
RUN = PREFIX + "run"
TASK = PREFIX + "task"
DAG_ID = PREFIX + "dag-id"
TASK_ID = PREFIX + "task-id"
INSTALLATION = PREFIX + "installation"
INDEX = PREFIX + "index"
GROWTH_FOR = PREFIX + "growth-for"
RUNS_ON = PREFIX + "runs-on"

# Annotations of the Workload, each a JSON document with a format version.
PLAN = PREFIX + "plan"
RECORD = PREFIX + "record"
MEASUREMENT = PREFIX + "measurement"

FINAL_RECORD = PREFIX + "FinalRecord"
"""A condition of the Workload. Its message is the record, and replaces the annotation."""

SUSPENDING = PREFIX + "suspending"
"""An annotation of the Workload: it is to be deactivated once its pods have stopped."""

# Annotations of a shared run's Workload.
LAST_USED = PREFIX + "last-used"
"""In seconds since the epoch."""
UNTRACKED = PREFIX + "untracked"
"""The Workload was created inactive, and the task that tracks it is to activate it."""

# Annotations of a cluster's Services: what each of its workers offers.
WORKER_CORES = PREFIX + "worker-cores"
WORKER_MEBIBYTES = PREFIX + "worker-mebibytes"

# Annotations that a created pod gets as it is ungated, to read through the downward API.
ATTEMPT = PREFIX + "attempt"


def granted_count(role: str) -> str:
    return f"count.{PREFIX}{role}"


GATE = PREFIX + "admission"

KUEUE_PREFIX = "kueue.x-k8s.io/"
ROLE = KUEUE_PREFIX + "pod-group-role"
QUEUE_NAME = KUEUE_PREFIX + "queue-name"
SUSPENDING_PARENT = KUEUE_PREFIX + "pod-suspending-parent"
KUEUE_GATE = KUEUE_PREFIX + "admission"
TOPOLOGY_GATE = KUEUE_PREFIX + "topology"
KUEUE_FINALIZER = KUEUE_PREFIX + "managed"
PROVISIONING_PREFIX = "provreq." + KUEUE_PREFIX


def gated(template: Json, run: str, role: str) -> Json:
    """The pod template, labelled as a pod of this run and role, and gated.

    Gates can't be added later, and a queue may assign topology unasked, so every pod is born with
    Kueue's topology gate as well as ours.
    """
    metadata = template.get("metadata") or {}
    labels = {**(metadata.get("labels") or {}), RUN: run, ROLE: role}
    gates = list(template["spec"].get("schedulingGates") or ())
    gates += [{"name": gate} for gate in (GATE, TOPOLOGY_GATE) if {"name": gate} not in gates]
    return {
        **template,
        "metadata": {**metadata, "labels": labels},
        "spec": {**template["spec"], "schedulingGates": gates},
    }


def is_reserved(key: str) -> bool:
    """Whether a label or annotation key belongs to Kueue or to us, and so not to the user."""
    domain = "." + key.partition("/")[0] + "/"
    return "/" in key and domain.endswith(("." + KUEUE_PREFIX, "." + PREFIX))


def parse_pod(raw: Json) -> Pod:
    return Pod.parse(raw, RUN)


def role_of(pod: Pod) -> str:
    return pod.labels.get(ROLE) or pod.annotations.get(ROLE, "")


def is_gated(pod: Pod) -> bool:
    """Whether it waits for us. Kueue gates a pod that names us as its parent, and leaves it so."""
    ours = pod.annotations.get(SUSPENDING_PARENT) == OWNER
    return GATE in pod.gates or (ours and KUEUE_GATE in pod.gates)
