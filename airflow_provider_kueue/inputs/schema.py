"""Checks a document against a table of types, and gives each scalar the type of its field.

A type is `str`, `int`, `bool`, `port`, `quantity`, `any`, `[T]` for a list, `{T}` for a mapping
from text, or the name of an object type: a table from its fields to their types.
"""

import json
from collections.abc import Callable, Mapping
from functools import cache
from importlib.resources import files
from typing import Any

from airflow_provider_kueue.inputs.findings import Findings, child, closest
from airflow_provider_kueue.inputs.scalars import describe, is_unset, to_bool, to_int, to_text
from airflow_provider_kueue.kube.quantities import parse_quantity

Types = Mapping[str, Mapping[str, str]]


def to_quantity(value: object) -> str:
    text = to_text(value).strip()
    parse_quantity(text)
    return text


def _to_port(value: object) -> int | str:
    text = to_text(value)
    return int(text) if text.isdecimal() else text


_SCALARS: dict[str, Callable[[object], object]] = {
    "str": to_text,
    "int": to_int,
    "bool": to_bool,
    "port": _to_port,
    "quantity": to_quantity,
    "any": lambda value: value,
}


@cache
def kubernetes_types() -> Types:
    """PodTemplateSpec and every type in it. The official client takes too long to import."""
    types: Types = json.loads(files(__package__).joinpath("kubernetes_types.json").read_text())
    return types


class Schema:
    def __init__(self, findings: Findings, own_types: Types | None = None) -> None:
        self._findings = findings
        self._own_types = own_types or {}
        self._types = {**kubernetes_types(), **self._own_types}

    def conform(self, value: object, kind: str, path: str) -> Any:
        """A typed copy of the value. Whatever doesn't fit is reported and left out."""
        with self._findings.at(path):
            if kind in _SCALARS:
                return _SCALARS[kind](value)
            if kind.startswith("["):
                return self._list(value, kind[1:-1], path)
            if not isinstance(value, dict):
                raise ValueError(f"expected a mapping, found {describe(value)}")
            entries = {to_text(key): each for key, each in value.items()}
            typed = {key: self._entry(key, each, kind, path) for key, each in entries.items()}
            return {key: each for key, each in typed.items() if each is not None}
        return None

    def _list(self, value: object, kind: str, path: str) -> list[Any]:
        if not isinstance(value, list | tuple):
            raise ValueError(f"expected a list, found {describe(value)}")
        items = (self.conform(each, kind, child(path, index)) for index, each in enumerate(value))
        return [item for item in items if item is not None]

    def _entry(self, key: str, value: object, kind: str, path: str) -> Any:
        if kind.startswith("{"):
            return self.conform(value, kind[1:-1], child(path, key))
        if key not in self._types[kind]:
            self._findings.refuse(child(path, key), f"unknown field; {self._advice(key, kind)}")
            return None
        if is_unset(value):
            return None
        return self.conform(value, self._types[kind][key], child(path, key))

    def _advice(self, key: str, kind: str) -> str:
        fields = self._types[kind]
        if meant := closest(key, fields, cutoff=0.8):
            return f"did you mean {meant}?"
        inside = [
            name for name, inner in fields.items() if key in self._types.get(inner.strip("[]"), ())
        ]
        if inside:
            return f"it belongs under {' or '.join(inside[:3])}"
        related = self._own_types if kind in self._own_types else self._types
        if owners := [name for name, each in related.items() if key in each]:
            return f"it is a field of {' or '.join(owners[:2])}, not of {kind}, so move it there"
        return "remove it"
