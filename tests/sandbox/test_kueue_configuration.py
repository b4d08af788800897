"""Overrides of Kueue's Configuration."""

from typing import Any

import pytest

from sandbox.kueue.manager import merged


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        pytest.param({"c": 3}, {"a": {"x": 1}, "b": [1, 2], "c": 3}, id="a new key"),
        pytest.param({"a": {"y": 2}}, {"a": {"x": 1, "y": 2}, "b": [1, 2]}, id="mappings merge"),
        pytest.param({"b": [3]}, {"a": {"x": 1}, "b": [3]}, id="lists are replaced"),
        pytest.param({"a": None}, {"b": [1, 2]}, id="None removes"),
    ],
)
def test_merging(overrides: dict[str, Any], expected: dict[str, Any]) -> None:
    base = {"a": {"x": 1}, "b": [1, 2]}

    assert merged(base, overrides) == expected
    assert base == {"a": {"x": 1}, "b": [1, 2]}
