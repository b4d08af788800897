"""What the sandbox will not do, and how it says so."""

import os
import platform
import subprocess
from pathlib import Path

import pytest

from sandbox import Sandbox, SandboxError, lifecycle
from sandbox.state import State


def test_another_platform(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")

    with pytest.raises(SandboxError, match="needs Linux on x86_64"):
        lifecycle.up(State(tmp_path))


def test_an_ordinary_user(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(os, "geteuid", lambda: 1000)

    with pytest.raises(SandboxError, match="needs root"):
        lifecycle.down(State(tmp_path))


def test_no_sandbox_is_up(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("SANDBOX_DIR", str(tmp_path))

    with pytest.raises(SandboxError, match="run `make up`"):
        Sandbox.current()


def test_someone_elses_files_are_kept(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    (tmp_path / "kubeconfig").touch()

    with pytest.raises(SandboxError, match="choose another SANDBOX_DIR"):
        lifecycle.down(State(tmp_path))

    assert (tmp_path / "kubeconfig").exists()


def test_a_reused_pid_is_not_signalled(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    state = State(tmp_path)
    state.lock.touch()
    state.cluster.mkdir()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        state.first_process.write_text(f"{bystander.pid} an-earlier-boot/1")

        lifecycle.down(state)

    assert bystander.returncode == 0
    assert not state.cluster.exists()
