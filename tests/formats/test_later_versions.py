"""Only the record has later forms: deflated, packed, and in a condition."""

import json
from pathlib import Path

import pytest

from airflow_provider_kueue.kueue import well_known
from airflow_provider_kueue.state.formats import UnreadableError
from airflow_provider_kueue.state.run import RunWorkload

HERE = Path(__file__).parent


def root(record=None):
    snapshot = json.loads((HERE / "v1/run_in_flight.json").read_text())
    raw = next(each for each in snapshot["workloads"] if each["metadata"]["name"] == "run")
    if record:
        raw["metadata"]["annotations"][well_known.RECORD] = record
    return RunWorkload(raw)


def test_a_deflated_record_reads_as_the_one_it_was_made_from():
    assert root((HERE / "v2/record.json").read_text()).record == root().record


def test_a_packed_record_reads_as_the_one_it_was_made_from():
    packed, plain = (
        (HERE / f"v3/{it}.json").read_text() for it in ("record", "record_as_version_1")
    )

    assert root(packed).record == root(plain).record


def test_a_record_in_a_condition_replaces_the_annotation():
    raw = json.loads((HERE / "v3/finished_in_one_write.json").read_text())

    assert json.loads(raw["metadata"]["annotations"][well_known.RECORD])["verdict"] is None
    assert RunWorkload(raw).record.verdict.exit_code == 3


@pytest.mark.parametrize("damage", ["", "AAAA", "not base64!", 7])
@pytest.mark.parametrize(("version", "field"), [(2, "deflated"), (3, "uids"), (3, "rest")])
def test_a_damaged_one_is_reported(version, field, damage):
    record = json.loads((HERE / f"v{version}/record.json").read_text()) | {field: damage}

    with pytest.raises(UnreadableError, match="missing or damaged"):
        _ = root(json.dumps(record)).record
