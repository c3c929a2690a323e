"""Compacted rows hold the same data in less memory."""

import json

from hypothesis import given
from hypothesis import strategies as st

from cqgen.store.storage import compact

JSON = st.recursive(
    st.none() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


@given(JSON)
def test_the_data_is_unchanged(data):
    assert compact(data) == data


def test_equal_strings_are_held_once():
    first, second = (compact(json.loads('{"options": ["strongly agree"]}')) for _ in range(2))
    assert first["options"][0] is second["options"][0]
