"""A stand-in for the API server, Kueue, the kubelets and the drivers, in a process of its own.

The real ones can't hold 15,000 pods on a small machine and leave any of it for what is measured.
"""

import json
from pathlib import Path

from benchmarks.rig.remote import Remote

NAMESPACE = "ns"


class FakeCluster(Remote):
    """Its calls are the public methods of `fake_world.FakeWorld`."""

    def __init__(self, folder: Path) -> None:
        super().__init__("benchmarks.rig.fake_world", folder / "cluster.log")
        self.kubeconfig = folder / "kubeconfig"
        config = {
            "clusters": [{"name": "fake", "cluster": {"server": self.call("listen")}}],
            "users": [{"name": "fake", "user": {"token": "unchecked"}}],
            "contexts": [{"name": "fake", "context": {"cluster": "fake", "user": "fake"}}],
            "current-context": "fake",
        }
        self.kubeconfig.write_text(json.dumps(config))
