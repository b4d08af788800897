"""A real Kubernetes, Kueue and Spark cluster on one Linux machine; see docs/sandbox.md."""

from sandbox.cluster import Sandbox
from sandbox.errors import SandboxError

__all__ = ["Sandbox", "SandboxError"]
