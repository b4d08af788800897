"""Amounts of resources, as people say them."""

from collections.abc import Mapping
from decimal import Decimal

from airflow_provider_kueue.kube.quantities import is_in_bytes

_BYTE_UNITS = (("Gi", 2**30), ("Mi", 2**20), ("Ki", 2**10))


def amount(resource: str, value: float | Decimal) -> str:
    """Bytes are rounded, and never to a unit so large that a pod would vanish in it."""
    if is_in_bytes(resource):
        for suffix, unit in _BYTE_UNITS:
            if value >= unit:
                return _trimmed(f"{value / unit:.2f}") + suffix
    return _trimmed(f"{value:.3f}")


def resource_name(resource: str) -> str:
    return "CPU" if resource == "cpu" else resource


def amounts(requests: Mapping[str, float]) -> str:
    parts = (f"{amount(name, value)} {resource_name(name)}" for name, value in requests.items())
    return ", ".join(parts) or "no resources"


def _trimmed(number: str) -> str:
    return number.rstrip("0").removesuffix(".")
