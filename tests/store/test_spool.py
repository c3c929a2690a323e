"""Large sets are read and kept a piece at a time, with the results of reading them whole."""

import random
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cqgen.data.files.tables import plain_json_rows, read_rows
from cqgen.data.stories import STARTER, load_stories, spool_stories
from cqgen.errors import InputError
from cqgen.store.hashing import digest, list_digest
from cqgen.store.spool import Keyed, Picked, Spool
from cqgen.store.storage import compact

JSON = st.recursive(
    st.none() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


@given(st.lists(JSON, max_size=6), st.slices(6))
def test_a_spool_reads_like_its_list(items, part):
    spool = Spool(items)
    places = list(range(len(items)))[part]

    assert list(spool) == items and spool[part] == items[part] == list(Picked(spool, places))
    assert spool.append("last") == len(items) and spool[-1] == "last"
    assert list_digest(iter(items)) == digest(items)
    assert compact(items) == items


def test_a_long_spool_holds_little_memory():
    def item(number):
        return str(number), random.Random(number).randbytes(10_000)

    tracemalloc.start()
    try:
        keyed = Keyed(Spool(map(item, range(1000))), lambda one: one[0])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4_000_000
    assert all(keyed[str(number)] == item(number) for number in (999, 0, 500))


def test_reading_by_line_gives_the_rows_of_reading_whole():
    path = STARTER / "validation.jsonl"
    assert list(plain_json_rows(path, ["id"])) == read_rows(path, ["id"])
    assert list(spool_stories(str(path))) == load_stories("starter:validation")


@pytest.mark.parametrize("joint", [b"\n\n", b"\r", b"", b"\n\xef\xbb\xbf", b",\n "])
def test_a_file_that_turns_untidy_late_is_read_whole_and_once(tmp_path, joint):
    lines = (STARTER / "validation.jsonl").read_bytes().splitlines()[:4]
    path = tmp_path / "stories.jsonl"
    path.write_bytes(b"\n".join(lines[:3]) + joint + lines[3])

    with pytest.raises(InputError):
        list(plain_json_rows(path, ["id"]))
    assert list(spool_stories(str(path))) == load_stories("starter:validation")[:4]
