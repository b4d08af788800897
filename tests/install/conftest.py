"""What a release would be made from, and the wheel that is built from it."""

import shutil

import pytest

from sandbox.commands import run
from sandbox.state import REPOSITORY
from tests.install.installing import git, uv


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """A repository of the checkout as it would be after `git add -A` and a commit."""
    copy = tmp_path_factory.mktemp("repository")
    names = run(
        "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=REPOSITORY
    )
    for name in names.split("\0"):
        if (REPOSITORY / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, copy / name)
    git(copy, "init")
    git(copy, "add", "--force", ".")
    git(copy, "commit", "--message", "Snapshot")
    return copy


@pytest.fixture(scope="session")
def wheel(repository, tmp_path_factory):
    """Built by way of the source distribution, as for a release."""
    dist = tmp_path_factory.mktemp("dist")
    uv("build", "--out-dir", dist, repository)
    (built,) = dist.glob("*.whl")
    return built
