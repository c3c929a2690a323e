import json
from collections import Counter
from itertools import combinations

from rapidfuzz import fuzz

from cqgen.data.bank import CATEGORIES, load_bank
from cqgen.domain.records import Statement
from cqgen.domain.scales import merge_groups_of, neutral_of
from cqgen.domain.text import longest_shared_run, statement_key, word_count


def test_categories_are_even():
    assert Counter(s.category for s in load_bank()) == dict.fromkeys(CATEGORIES, 42)


def test_statements_are_short_sentences():
    assert [
        s for s in load_bank() if not (7 <= word_count(s.statement) <= 16 and s.statement[-1] == ".")
    ] == []


def test_no_two_statements_are_worded_alike():
    keys = [statement_key(s.statement) for s in load_bank()]
    assert [pair for pair in combinations(keys, 2) if fuzz.token_sort_ratio(*pair) >= 75] == []


def test_declared_scales_agree_with_their_wording():
    for s in load_bank():
        bare = Statement(statement=s.statement, options=s.options)
        assert (s.neutral, s.merge) == (neutral_of(bare), merge_groups_of(bare))


def test_a_caller_cannot_change_the_bank():
    load_bank().clear()
    assert len(load_bank()) == 168


def test_wvs_numbers_exist_once_and_the_wording_is_our_own(shared_data):
    codebook = json.loads((shared_data / "surveys" / "wvs7_codebook.json").read_text())
    numbers = [s.wvs for s in load_bank() if s.wvs]
    assert len(set(numbers)) == len(numbers)
    assert set(numbers) <= set(codebook)
    theirs = {item["question"] for item in codebook.values()}
    for path in (shared_data / "surveys").glob("*.jsonl"):
        theirs |= {json.loads(line)["q_content"] for line in path.read_text().splitlines()}
    everything = " 0 ".join(theirs)
    assert [s.statement for s in load_bank() if longest_shared_run(s.statement, everything) >= 5] == []
