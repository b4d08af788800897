"""What the wheel holds."""

import zipfile

import pytest

from airflow_provider_kueue import __version__

pytestmark = pytest.mark.xdist_group("install")

PACKAGE = "airflow_provider_kueue"
METADATA = f"{PACKAGE}-{__version__}.dist-info"


@pytest.fixture(scope="module")
def names(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return set(archive.namelist())


def test_it_has_every_file_of_the_package_and_no_other(repository, names):
    files = [path for path in (repository / PACKAGE).rglob("*") if path.is_file()]
    tracked = {path.relative_to(repository).as_posix() for path in files}

    assert {name for name in names if not name.startswith(f"{METADATA}/")} == tracked


def test_it_has_the_licence_and_is_marked_as_typed(names):
    assert {f"{METADATA}/licenses/LICENSE", f"{PACKAGE}/py.typed"} <= names
