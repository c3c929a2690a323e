"""A spool reads like its list."""

import random
import tracemalloc

from hypothesis import given
from hypothesis import strategies as st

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
