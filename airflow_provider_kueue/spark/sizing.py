"""What Spark's pods request, computed as Spark computes it."""

import math
import re
from decimal import Decimal

from airflow_provider_kueue.inputs.scalars import to_count
from airflow_provider_kueue.inputs.schema import to_quantity
from airflow_provider_kueue.kube.names import is_label_key
from airflow_provider_kueue.kube.objects import Json
from airflow_provider_kueue.kube.quantities import parse_quantity
from airflow_provider_kueue.spark.conf import Conf
from airflow_provider_kueue.spark.job import K8S, Language

_MIB = 1 << 20
_DEFAULT_HEAP = 1024
_SMALLEST_HEAP = 450
_SMALLEST_OVERHEAD = 384
_LARGEST_SIZE = 1 << 25  # 32 TiB: anything larger was meant as bytes.
_SHARED_FACTOR = K8S + "memoryOverheadFactor"
_SIZE = re.compile(r"([0-9]{1,20}(?:\.[0-9]{1,9})?) ?(?:([kmgtp])i?b?|(b))?", re.IGNORECASE)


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


def resources(conf: Conf, role: str, language: Language) -> Json:
    """The Spark container's requests and limits.

    Each size goes back into the conf in a form that every Spark version reads alike, so the
    executors that Spark builds are the ones that were reserved.
    """
    conf.set_default(_SHARED_FACTOR, "0.1" if language == "java" else "0.4")
    memory = _heap_and_overhead(conf, role)
    if role == "executor":
        memory += _off_heap(conf)
        python_memory = _size(conf, "spark.executor.pyspark.memory") or 0
        memory += python_memory if language == "python" else 0
    limits = {"memory": f"{memory}Mi", **_devices(conf, role)}
    if cpu_limit := _cpu(conf, f"{K8S}{role}.limit.cores"):
        limits["cpu"] = cpu_limit
    return {
        "requests": {"cpu": _cpu_request(conf, role), "memory": f"{memory}Mi"},
        "limits": limits,
    }


def _size(conf: Conf, key: str, bare_unit: int = _MIB) -> int | None:
    size = conf.read(key, lambda text: to_mebibytes(text, bare_unit))
    if size is not None:
        conf[key] = f"{size}m"
    return size


def _heap_and_overhead(conf: Conf, role: str) -> int:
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
    return heap + overhead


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
    if cpu := conf.read(key, _to_cpu):
        conf[key] = cpu
    return cpu


def _to_cpu(text: str) -> str:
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
