import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_provider_kueue.kube.names import is_dns_label, is_label_value, label_value, unique_name

ids = st.text() | st.text("aA.-_0é", max_size=300)


@given(ids, ids)
def test_any_two_ids_give_valid_and_distinct_names_and_labels(one, other):
    name = unique_name(one)

    assert is_dns_label(name)
    assert name[0].isalpha()
    assert len(name) <= 40
    assert is_label_value(label_value(one))
    assert (
        (name == unique_name(other)) == (label_value(one) == label_value(other)) == (one == other)
    )


@pytest.mark.parametrize(
    ("text", "readable"),
    [
        ("Daily.Roll_Up", "daily-roll-up"),
        ("2024_café", "cafe"),
        ("日次", "run"),
        ("a" * 26 + ".b", "a" * 26),
    ],
)
def test_a_name_stays_readable(text, readable):
    assert unique_name(text).rpartition("-")[0] == readable
