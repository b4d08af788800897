"""Kueue's unmodified manager and its manifests, from its Go module."""

import json
import re
import shutil
import tempfile
from pathlib import Path

from sandbox.commands import run
from sandbox.parts import conda
from sandbox.parts.cache import Part

MODULE = "sigs.k8s.io/kueue"
OLDEST_GO = (1, 25)
FALLBACK_GO = Part("go", conda.install, ("go-nocgo ==1.26.3",))


def build(folder: Path, version: str) -> None:
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        env = {"CGO_ENABLED": "0", "GOBIN": str(folder)}
        go = _host_go()
        if go is None:
            go = FALLBACK_GO.get() / "bin/go"
            # Someone without Go should not be left with gigabytes of Go's caches.
            env |= {
                "GOROOT": "",
                "GOMODCACHE": f"{scratch}/modules",
                "GOCACHE": f"{scratch}/objects",
                "GOPATH": f"{scratch}/path",
                "XDG_CONFIG_HOME": f"{scratch}/config",
                "GOFLAGS": "-modcacherw",
            }
        run(go, "install", f"{MODULE}/cmd/kueue@{version}", env=env, cwd=folder)
        module = run(go, "mod", "download", "-json", f"{MODULE}@{version}", env=env, cwd=folder)
        components = Path(json.loads(module)["Dir"]) / "config/components"
        (folder / "crds").mkdir()
        for crd in (components / "crd/bases").glob("*.yaml"):
            shutil.copyfile(crd, folder / "crds" / crd.name)
        shutil.copyfile(components / "webhook/manifests.yaml", folder / "webhooks.yaml")


def is_recent(go_version_output: str) -> bool:
    match = re.search(r"go(\d+)\.(\d+)", go_version_output)
    return match is not None and (int(match[1]), int(match[2])) >= OLDEST_GO


def _host_go() -> Path | None:
    go = shutil.which("go")
    return Path(go) if go and is_recent(run(go, "version", cwd=Path("/"))) else None
