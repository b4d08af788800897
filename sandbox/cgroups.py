"""The control group that holds one sandbox's pods."""

import errno
from pathlib import Path

from sandbox.waiting import wait_for

MOUNT = Path("/sys/fs/cgroup")


def create(name: str) -> None:
    """Make the group, which the kubelet expects to find."""
    if _is_unified():
        for controller in (MOUNT / "cgroup.controllers").read_text().split():
            if controller in {"cpu", "cpuset", "hugetlb", "io", "memory", "pids"}:
                (MOUNT / "cgroup.subtree_control").write_text(f"+{controller}")
    for hierarchy in _hierarchies():
        (hierarchy / name).mkdir(exist_ok=True)


def existing(name: str) -> list[Path]:
    return [hierarchy / name for hierarchy in _hierarchies() if (hierarchy / name).is_dir()]


def remove(name: str) -> None:
    wait_for(f"the cgroup {name} to empty", lambda: all(map(_remove_tree, existing(name))), 30)


def _is_unified() -> bool:
    return (MOUNT / "cgroup.controllers").exists()


def _hierarchies() -> list[Path]:
    if _is_unified():
        return [MOUNT]
    return [tasks.parent for tasks in MOUNT.glob("*/cgroup.procs") if not tasks.parent.is_symlink()]


def _remove_tree(group: Path) -> bool:
    if not all(_remove_tree(child) for child in group.iterdir() if child.is_dir()):
        return False
    try:
        group.rmdir()
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
        return False
    return True
