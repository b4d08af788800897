"""Folders that are built once and then shared by every sandbox of this user."""

import ast
import hashlib
import inspect
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from sandbox.locks import locked
from sandbox.progress import step


def cache_directory() -> Path:
    if chosen := os.environ.get("SANDBOX_CACHE"):
        return Path(chosen).resolve()
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return (caches / "airflow-provider-kueue").resolve()


@dataclass(frozen=True)
class Part:
    """The folder that `recipe(folder, *inputs)` fills.

    Its key covers the code of the recipe's module and every input: the text of a string, the
    content of a file, the key of another part.
    """

    name: str
    recipe: Callable[..., None]
    inputs: tuple["str | Path | Part", ...] = ()

    @property
    def key(self) -> str:
        # Unparsing drops comments and layout, which should not cost a rebuild.
        code = ast.unparse(ast.parse(Path(inspect.getfile(self.recipe)).read_text()))
        fingerprints = [code, self.recipe.__name__, *map(_fingerprint, self.inputs)]
        return hashlib.sha256("\0".join(fingerprints).encode()).hexdigest()[:12]

    def get(self) -> Path:
        """Return the finished folder, building it and its inputs first if need be."""
        folder = cache_directory() / f"{self.name}-{self.key}"
        # Conda prefixes cannot be renamed into place, so a marker is what commits a build.
        marker = folder.with_name(f"{folder.name}.done")
        with locked(folder.with_name(f"{folder.name}.lock")):
            if marker.exists() and folder.is_dir():
                return folder
            marker.unlink(missing_ok=True)
            arguments = [item.get() if isinstance(item, Part) else item for item in self.inputs]
            with step(f"preparing {self.name}"):
                if folder.exists():
                    shutil.rmtree(folder)
                folder.mkdir()
                self.recipe(folder, *arguments)
            marker.touch()
        return folder


def _fingerprint(item: str | Path | Part) -> str:
    if isinstance(item, Part):
        return item.key
    if isinstance(item, Path):
        return hashlib.sha256(item.read_bytes()).hexdigest()
    return item
