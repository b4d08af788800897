"""Kubernetes objects are plain JSON here; these helpers read the parts that all kinds share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Resource:
    """A kind of object, and where the API server keeps it."""

    api_version: str
    plural: str

    def path(self, namespace: str | None = None, name: str = "", subresource: str = "") -> str:
        root = "apis" if "/" in self.api_version else "api"
        scope = f"namespaces/{namespace}" if namespace else ""
        parts = (root, self.api_version, scope, self.plural, name, subresource)
        return "/" + "/".join(part for part in parts if part)


@dataclass(frozen=True, slots=True)
class Request:
    """One call to the API server. A PATCH is a JSON merge patch."""

    method: str
    path: str
    body: Json | None = field(default=None, repr=False)
    query: Mapping[str, str] | None = None


PODS = Resource("v1", "pods")
EVENTS = Resource("v1", "events")
PRIORITY_CLASSES = Resource("scheduling.k8s.io/v1", "priorityclasses")


def resource_of(manifest: Json) -> Resource:
    """The resource of a ConfigMap, Secret, Service or other kind with a regular plural."""
    return Resource(manifest["apiVersion"], manifest["kind"].lower() + "s")


def version_of(item: Json) -> int:
    """The resourceVersion, which orders the states of all objects of one resource."""
    return int(item["metadata"]["resourceVersion"])


def parse_time(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def format_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
