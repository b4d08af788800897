"""What a job reserves: the size of each pod as Spark computes it, and how many executors."""

import math
import re
from dataclasses import replace
from decimal import Decimal

from airflow_provider_kueue.jobs.common.validation import to_count, to_quantity
from airflow_provider_kueue.jobs.spark.job import K8S, Conf, Language, SparkJob, container_name
from airflow_provider_kueue.kube.names import is_label_key
from airflow_provider_kueue.kube.objects import Json
from airflow_provider_kueue.kube.quantities import parse_quantity
from airflow_provider_kueue.kueue.roles import Growth, Memory, Reduction, Role

_MIB = 1 << 20
_DEFAULT_HEAP = 1024
_SMALLEST_HEAP = 450
_SMALLEST_OVERHEAD = 384
_LARGEST_SIZE = 1 << 25  # 32 TiB: anything larger was meant as bytes.
_SHARED_FACTOR = K8S + "memoryOverheadFactor"
_SIZE = re.compile(r"([0-9]{1,20}(?:\.[0-9]{1,9})?) ?(?:([kmgtp])i?b?|(b))?", re.IGNORECASE)
_HEAP_OPTION = re.compile(r"-Xm[sn]|-XX:(Initial|Min)HeapSize|-XX:NewSize")

INSTANCES = "spark.executor.instances"
DYNAMIC = "spark.dynamicAllocation."
LOCAL_MASTER = re.compile(r"local(\[(\*|\d+)(, ?\d+)?])?")
MASTERS = ("spark.master", K8S + "driver.master")

_DEFAULT_INSTANCES = 2
_UNBOUNDED = 2**31 - 1
_WAITING_EXECUTORS = 20
_EXECUTORS = Role(name="executor", container=container_name("executor"), generated=True)


def to_mebibytes(text: str, bare_unit: int = _MIB) -> int:
    """Spark's units are binary however they are spelt, and `m` is never Kubernetes' milli."""
    match = _SIZE.fullmatch(text)
    if not match:
        raise ValueError(f"{text[:40]!r} is not a size; write one like 512m, 4g or 1.5Gi")
    letter = (match[2] or match[3] or "").lower()
    unit = 1024 ** "bkmgtp".index(letter) if letter else bare_unit
    size = int(Decimal(match[1]) * unit) // _MIB
    if size > _LARGEST_SIZE:
        raise ValueError(f"{text} is {size} MiB, more than any node has; give a unit, as in 4g")
    return size


def memory_of(conf: Conf, role: str, language: Language) -> Memory:
    """The memory of the role's Spark container.

    Each size goes back into the conf in a form that every Spark version reads alike, so the
    executors that Spark builds are the ones that were reserved.
    """
    conf.set_default(_SHARED_FACTOR, "0.1" if language == "java" else "0.4")
    memory = _heap_and_overhead(conf, role)
    if role != "executor":
        return memory
    off_heap = _off_heap(conf)
    python_memory = _size(conf, "spark.executor.pyspark.memory") or 0
    return replace(memory, other=off_heap + (python_memory if language == "python" else 0))


def reduce_memory(conf: Conf, role: str, declared: Memory, reduction: Reduction | None) -> Memory:
    """A JVM doesn't start with a heap that is smaller than its options ask for."""
    if reduction is None or reduction.declared != declared:
        return declared
    options = (conf.text(f"spark.{role}.{kind}JavaOptions") for kind in ("default", "extra"))
    is_fixed = any(map(_HEAP_OPTION.search, options))
    heap = declared.heap if is_fixed else min(declared.heap, reduction.reserved.heap)
    overhead = min(declared.overhead, reduction.reserved.overhead)
    conf[f"spark.{role}.memory"], conf[f"spark.{role}.memoryOverhead"] = f"{heap}m", f"{overhead}m"
    return replace(declared, heap=heap, overhead=overhead)


def resources(conf: Conf, role: str, memory: Memory) -> Json:
    """The Spark container's requests and limits."""
    limits = {"memory": f"{memory.total}Mi", **_devices(conf, role)}
    if cpu_limit := _cpu(conf, f"{K8S}{role}.limit.cores"):
        limits["cpu"] = cpu_limit
    return {
        "requests": {"cpu": _cpu_request(conf, role), "memory": f"{memory.total}Mi"},
        "limits": limits,
    }


def _size(conf: Conf, key: str, bare_unit: int = _MIB) -> int | None:
    size = conf.read(key, lambda text: to_mebibytes(text, bare_unit))
    if size is not None:
        conf[key] = f"{size}m"
    return size


def _heap_and_overhead(conf: Conf, role: str) -> Memory:
    heap_key, overhead_key = f"spark.{role}.memory", f"spark.{role}.memoryOverhead"
    conf.set_default(heap_key, f"{_DEFAULT_HEAP}m")
    heap = _size(conf, heap_key)
    if heap is None:
        heap = _DEFAULT_HEAP
    elif heap < _SMALLEST_HEAP and not conf.under("spark.testing"):
        reason = f"Spark needs at least {_SMALLEST_HEAP}m, not {heap}m; write a size like 1g"
        conf.refuse(heap_key, reason)
    factor = conf.read(conf.first_of(f"{overhead_key}Factor", _SHARED_FACTOR), _to_factor) or 0.0
    floor = _size(conf, f"spark.{role}.minMemoryOverhead")
    overhead = _size(conf, overhead_key)
    if overhead is None:
        # Spark truncates a double, so exact arithmetic would be 1 MiB off for some sizes.
        overhead = max(int(factor * heap), _SMALLEST_OVERHEAD if floor is None else floor)
        conf[overhead_key] = f"{overhead}m"
    return Memory(heap=heap, overhead=overhead)


def _to_factor(text: str) -> float:
    if not re.fullmatch(r"[0-9]{1,3}(\.[0-9]*)?|\.[0-9]+", text):
        raise ValueError(f"{text[:40]!r} is not a fraction of the heap; write one like 0.2")
    return float(text)


def _off_heap(conf: Conf) -> int:
    enabled, key = "spark.memory.offHeap.enabled", "spark.memory.offHeap.size"
    if not conf.flag(enabled):
        return 0
    size = _size(conf, key, bare_unit=1)
    if size == 0 or key not in conf:
        conf.refuse(conf.first_of(key, enabled), f"off-heap memory needs a {key}, such as 2g")
    return size or 0


def _cpu_request(conf: Conf, role: str) -> str:
    cores_key, request_key = f"spark.{role}.cores", f"{K8S}{role}.request.cores"
    cores = parse_quantity(_cpu(conf, cores_key) or 1)
    if cores % 1:  # Spark's cores are whole task slots, so the fraction becomes the request.
        conf.set_default(request_key, conf[cores_key])
    conf[cores_key] = str(math.ceil(cores))
    return _cpu(conf, request_key) or conf[cores_key]


def _cpu(conf: Conf, key: str) -> str | None:
    if cpu := conf.read(key, to_cpu):
        conf[key] = cpu
    return cpu


def to_cpu(text: str) -> str:
    if not re.fullmatch(r"([0-9]{1,6}(\.[0-9]*)?|\.[0-9]+)m?", text) or not parse_quantity(text):
        raise ValueError(f"{text[:40]!r} is not a number of cores; write one like 2, 0.5 or 500m")
    return to_quantity(text)


def _devices(conf: Conf, role: str) -> dict[str, str]:
    """GPUs and other extended resources."""
    devices = {}
    for rest, key in conf.under(f"spark.{role}.resource.").items():
        name, _, field = rest.partition(".")
        if field != "amount" or not (amount := conf.read(key, to_count)):
            continue
        conf[key] = str(amount)
        vendor_key = f"spark.{role}.resource.{name}.vendor"
        resource = f"{conf.text(vendor_key)}/{name}"
        if is_label_key(resource):
            devices[resource] = str(amount)
        else:
            conf.refuse(key, f"needs {vendor_key} to be a domain, such as nvidia.com")
    return devices


def is_on_standalone(conf: Conf) -> bool:
    return conf.text("spark.master").startswith("spark://")


def is_driver_only(conf: Conf) -> bool:
    """Whether the driver creates no executor pods."""
    return is_on_standalone(conf) or any(LOCAL_MASTER.fullmatch(conf.text(key)) for key in MASTERS)


def warn_of_unused_executors(job: SparkJob) -> None:
    settings = [job.conf.get(f"spark.executor.{name}") for name in ("instances", "cores", "memory")]
    for setting in filter(None, [*settings, job.min_instances, job.min_running]):
        if not setting.is_site_default:
            job.findings.warn(setting.origin, "ignored: a local job has no executors")


def allocate(job: SparkJob, conf: Conf) -> Role:
    """The executors' role, with its counts and no template yet."""
    role = _dynamic(job, conf) if conf.flag(DYNAMIC + "enabled") else _static(job, conf)
    return replace(role, min_running=_min_running(job, role))


def _min_running(job: SparkJob, role: Role) -> int:
    if job.min_running:
        with job.findings.at(job.min_running.origin):
            fewest, assured = to_count(job.min_running.value), role.min_count or role.count or 1
            if job.min_running.is_site_default:
                fewest = min(fewest, assured)
            if not 1 <= fewest <= assured:
                raise ValueError(
                    f"must be from 1 to {assured}, the fewest executors that the job is admitted "
                    "with; change it, or reserve more"
                )
            return fewest
    return role.ready_count or 1


def _count(conf: Conf, key: str, default: int) -> int:
    count = conf.read(key, to_count)
    if count is None:
        return default
    conf[key] = str(count)
    return count


def _static(job: SparkJob, conf: Conf) -> Role:
    for name in ("reserve_max", "growth_priority_class"):
        if getattr(job, name):
            job.findings.refuse(
                f"executor.{name}", f"needs {DYNAMIC}enabled=true; set or remove it"
            )
    count = _count(conf, INSTANCES, _DEFAULT_INSTANCES)
    conf[INSTANCES] = str(count)
    if count == 0:
        conf.refuse(INSTANCES, "must be at least 1; for no executors, set spark.master=local[*]")
    if job.min_instances:
        with job.findings.at(job.min_instances.origin):
            fewest = to_count(job.min_instances.value)
            if job.min_instances.is_site_default:
                fewest = min(fewest, count)
            if not 1 <= fewest <= count:
                raise ValueError(f"must be from 1 to the number of instances, {count}")
            return replace(_EXECUTORS, count=count, min_count=fewest if fewest < count else None)
    return replace(_EXECUTORS, count=count)


def _dynamic(job: SparkJob, conf: Conf) -> Role:
    if job.min_instances:
        job.findings.refuse(
            job.min_instances.origin,
            f"is for a fixed number of executors; with dynamic allocation, start small with "
            f"{DYNAMIC}initialExecutors and let the job grow",
        )
    fewest = _count(conf, DYNAMIC + "minExecutors", 0)
    most = _count(conf, DYNAMIC + "maxExecutors", _UNBOUNDED)
    initial = max(fewest, _count(conf, DYNAMIC + "initialExecutors", 0), _count(conf, INSTANCES, 0))
    if most < max(initial, 1):
        reason = f"must be at least {max(initial, 1)}, to cover the initial executors"
        conf.refuse(DYNAMIC + "maxExecutors", reason)
    conf.set_default(DYNAMIC + "shuffleTracking.enabled", "true")
    if job.reserve_max:
        if most == _UNBOUNDED:
            job.findings.refuse("executor.reserve_max", f"needs {DYNAMIC}maxExecutors; set it")
        if job.growth_priority_class:
            reason = "nothing grows with reserve_max; remove one of them"
            job.findings.refuse("executor.growth_priority_class", reason)
        return replace(_EXECUTORS, count=most, ready_count=fewest)
    # Spark learns that a preempted executor is gone by listing pods, every 30 s unless told.
    conf.set_default(K8S + "executor.apiPollingInterval", "5s")
    conf.set_default(K8S + "executor.missingPodDetectDelta", "5s")
    # Each waiting executor is a Workload in the queue, and Spark would ask for thousands.
    conf.set_default(K8S + "allocation.maxPendingPods", str(initial + _WAITING_EXECUTORS))
    limit = None if most == _UNBOUNDED else most
    growth = Growth(max_count=limit, priority_class=job.growth_priority_class)
    return replace(_EXECUTORS, count=initial, ready_count=fewest, growth=growth)
