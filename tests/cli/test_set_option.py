"""`--set` reads a value as a config file does."""

import pytest

from cqgen.cli.common import merged
from cqgen.errors import InputError


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("no", "no"),
        ("[no, sv]", ["no", "sv"]),
        ("false", False),
        ("1e-4", 1e-4),
        ("010", "010"),
        ("2026-01-31", "2026-01-31"),
        ("null", None),
        ("", None),
    ],
)
def test_a_value_keeps_its_meaning(text, value):
    assert merged({}, [f"key={text}"], {}) == {"key": value}


@pytest.mark.parametrize("change", ["key", "key=[1"])
def test_a_malformed_change_is_named(change):
    with pytest.raises(InputError, match="KEY=VALUE"):
        merged({}, [change], {})
