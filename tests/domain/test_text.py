"""Counting and matching words, against slow and plain ways to do the same."""

from difflib import SequenceMatcher

from hypothesis import given
from hypothesis import strategies as st

from cqgen.domain.text import longest_shared_run, units, word_count

PHRASES = st.lists(st.sampled_from(["we", "Owe", "it", "don't"]), max_size=12)


@given(st.text(st.characters(codec="ascii")) | st.text("aB1'_ -"))
def test_ascii_is_split_as_it_is_beside_other_scripts(text):
    assert units(f"{text} é") == [*units(text), "é"]
    assert word_count(text) == len(units(text))


@given(PHRASES, PHRASES)
def test_the_longest_shared_run_is_that_of_difflib(first, second):
    expected = SequenceMatcher(None, first, second, autojunk=False).find_longest_match().size
    assert longest_shared_run(" ".join(first), ", ".join(second)) == expected
