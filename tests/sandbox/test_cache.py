"""A part is built once, again when its inputs change, and never trusted half-built."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from sandbox.parts.cache import Part, cache_directory


@pytest.fixture(autouse=True)
def empty_cache(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("SANDBOX_CACHE", str(tmp_path / "cache"))


def do_nothing(folder: Path, *inputs: object) -> None:
    pass


def test_concurrent_requests_share_one_build() -> None:
    builds: list[Path] = []

    def recipe(folder: Path) -> None:
        builds.append(folder)

    with ThreadPoolExecutor(8) as pool:
        folders = set(pool.map(Part.get, [Part("part", recipe)] * 8))

    assert builds == list(folders)


def test_a_failed_build_is_redone_in_an_empty_folder() -> None:
    attempts = iter(["first", "second"])

    def recipe(folder: Path) -> None:
        attempt = next(attempts)
        (folder / attempt).touch()
        if attempt == "first":
            raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        Part("part", recipe).get()

    assert [file.name for file in Part("part", recipe).get().iterdir()] == ["second"]


def test_the_key_follows_every_input(tmp_path: Path) -> None:
    source = tmp_path / "source"

    def key(version: str, content: str) -> str:
        source.write_text(content)
        return Part("outer", do_nothing, (Part("inner", do_nothing, (version, source)),)).key

    assert key("1", "a") == key("1", "a")
    assert len({key("1", "a"), key("2", "a"), key("1", "b")}) == 3


def test_the_cache_defaults_to_the_users(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> None:
    monkeypatch.delenv("SANDBOX_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    assert cache_directory() == tmp_path / "airflow-provider-kueue"
