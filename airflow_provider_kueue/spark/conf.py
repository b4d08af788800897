"""The settings of a job under translation. What is left in them becomes `spark.properties`."""

from collections.abc import Callable, Iterator
from typing import TypeVar

from airflow_provider_kueue.inputs.findings import Findings
from airflow_provider_kueue.inputs.scalars import to_bool
from airflow_provider_kueue.spark.job import Setting

Value = TypeVar("Value")


class Conf:
    def __init__(self, settings: dict[str, Setting], findings: Findings) -> None:
        self._settings = dict(settings)
        self.findings = findings

    def __contains__(self, key: str) -> bool:
        return key in self._settings

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._settings))

    def __getitem__(self, key: str) -> str:
        return self._settings[key].value

    def __setitem__(self, key: str, value: str) -> None:
        self._settings[key] = Setting(value, self.origin(key))

    def origin(self, key: str) -> str:
        return self._settings[key].origin if key in self else key

    def first_of(self, *keys: str) -> str:
        """The first of these keys that is set, or else the last."""
        return next((key for key in keys if key in self), keys[-1])

    def text(self, key: str) -> str:
        return self[key].strip() if key in self else ""

    def items(self, key: str) -> list[str]:
        return [item.strip() for item in self.text(key).split(",") if item.strip()]

    def read(self, key: str, parse: Callable[[str], Value]) -> Value | None:
        """The parsed value. One that can't be parsed is reported, and counts as unset."""
        if key in self:
            with self.findings.at(self.origin(key)):
                return parse(self.text(key))
        return None

    def flag(self, key: str, default: bool = False) -> bool:
        value = self.read(key, to_bool)
        if value is None:
            return default
        self[key] = str(value).lower()  # Spark doesn't take YAML's yes and no.
        return value

    def under(self, prefix: str) -> dict[str, str]:
        """The keys that start with the prefix, by the rest of their name."""
        return {key.removeprefix(prefix): key for key in self if key.startswith(prefix)}

    def set_default(self, key: str, value: str) -> None:
        if key not in self:
            self[key] = value

    def rename(self, key: str, new_key: str) -> None:
        self._settings[new_key] = self._settings.pop(key)

    def remove(self, key: str) -> None:
        self._settings.pop(key, None)

    def refuse(self, key: str, reason: str) -> None:
        self.findings.refuse(self.origin(key), reason)

    def warn(self, key: str, reason: str) -> None:
        self.findings.warn(self.origin(key), reason)
