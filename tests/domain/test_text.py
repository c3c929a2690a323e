"""Counting and matching words, against slow and plain ways to do the same."""

from difflib import SequenceMatcher

from hypothesis import given
from hypothesis import strategies as st

from cqgen.domain.text import longest_shared_run, printable, repetition, units, word_count

PHRASES = st.lists(st.sampled_from(["we", "Owe", "it", "don't"]), max_size=12)


@given(st.text(st.characters(codec="ascii")) | st.text("aB1'_ -"))
def test_ascii_is_split_as_it_is_beside_other_scripts(text):
    assert units(f"{text} é") == [*units(text), "é"]
    assert word_count(text) == len(units(text))


@given(PHRASES, PHRASES)
def test_the_longest_shared_run_is_that_of_difflib(first, second):
    expected = SequenceMatcher(None, first, second, autojunk=False).find_longest_match().size
    assert longest_shared_run(" ".join(first), ", ".join(second)) == expected


def test_printable_text_keeps_its_words_and_lines():
    assert printable("\x1b[1;31mred\x1b[0m\x1b]0;title\x07\tné\x00\n\x9b2J👩‍👧") == "red\tné\n👩‍👧"


def test_repetition_counts_loops_and_not_echoes():
    talk = [" ".join(f"w{line}x{n}" for n in range(20)) for line in range(4)]
    assert repetition([*talk, "Yes.", "yes!"]) == repetition([]) == 0
    assert repetition([*talk, *["Yes."] * 38]) == 36 / 42
    assert repetition(talk * 2) == 4 * 13 / 160
    assert repetition(["and round " * 50]) == 0.91
