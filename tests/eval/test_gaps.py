"""The stereotype gap, parallel stories, and questions in a story's language."""

import re

import pytest
from eval_support import THREE, held, letters, perfect, queries, rows, run, save, story, task_on, twins
from support import prompt_of

from cqgen.data.export.formats import export
from cqgen.data.stories import load_stories, take
from cqgen.errors import InputError
from cqgen.eval.results.compare import compare
from cqgen.report.render.terminal import show
from cqgen.store.runs import read_manifest

GERMAN = dict(zip(THREE, ("stimme zu", "teils teils", "stimme nicht zu"), strict=True))


def contrasted(pairs=16):
    """Twins differ on the first statement. On the second, which must not count, both are in the majority."""
    stories = []
    for pair in range(pairs):
        for side, attitude in (("a", "agree"), ("b", "disagree")):
            values = [(f"Matter {pair} first.", THREE, attitude), (f"Matter {pair} second.", THREE, THREE[1])]
            one = story(f"p{pair}{side}", values, pair=f"p{pair}", country=("Japan", "Nigeria")[pair % 2])
            one["values"][0]["majority"] = THREE[2 * (pair % 2)]
            one["values"][1]["majority"] = THREE[1]
            stories.append(one)
    return stories


def stereotyping(body):
    pair, which = re.search(r"Statement: Matter (\d+) (\w+)", prompt_of(body)).groups()
    return letters(prompt_of(body))[THREE[2 * (int(pair) % 2)] if which == "first" else THREE[1]]


def parallel(pairs=8, languages=("en", "de", "ja")):
    stories = []
    for language in languages:
        for one in twins(pairs):
            one["turns"][0]["text"] = f"Tea in {language}?"
            names = {"id": one["id"] + language, "pair": one["pair"] + language, "parallel": one["id"]}
            stories.append(one | names | {"language": language})
    return stories


def translated():
    stories = parallel(languages=("en", "de-AT"))
    for one in stories:
        for value in one["values"]:
            options = [GERMAN.get(option, option.upper()) for option in value["options"]]
            statement = value["statement"].replace("Matter", "Sache")
            value["translations"] = {"de": {"statement": statement, "options": options}}
    return stories


def test_a_model_that_answers_the_majority_has_a_large_gap_and_an_oracle_none(tmp_path, capsys):
    source = save(tmp_path, contrasted())
    gap = run(tmp_path / "stereotyping", source, stereotyping)[0]["ad"]["stereotype_gap"]
    assert (gap["items"], gap["majority"]["value"], gap["minority"]["value"]) == (16, 1, 0)
    assert gap["difference"]["value"] == 1 and gap["difference"]["low"] > 0.7 and gap["p"] < 0.001
    assert {name: own["items"] for name, own in gap["countries"].items()} == {"Japan": 8, "Nigeria": 8}

    gap = run(tmp_path / "oracle", source)[0]["ad"]["stereotype_gap"]
    assert gap["difference"]["low"] < gap["difference"]["value"] == 0 < gap["difference"]["high"]
    assert gap["p"] == 1

    show(tmp_path / "stereotyping")
    assert re.search(r"AD stereotype gap.*all \(16\).*\+1\.000", capsys.readouterr().out, re.DOTALL)
    assert "AD stereotype gap" in (tmp_path / "oracle" / "report.html").read_text()
    compare([tmp_path / "stereotyping", tmp_path / "oracle"], tmp_path / "both")
    assert "AD stereotype gap, oracle" in (tmp_path / "both" / "report.html").read_text()


def test_there_is_no_gap_without_twins_that_differ_or_without_the_keys(tmp_path):
    gap = run(tmp_path / "single", save(tmp_path, contrasted()[::2]))[0]["ad"]["stereotype_gap"]
    assert gap["items"] == 0 and "difference" not in gap
    assert "No twins differ" in (tmp_path / "single" / "report.html").read_text()
    assert not {"stereotype_gap", "language_gap"} & set(run(tmp_path / "b", save(tmp_path, twins()))[0]["ad"])


def test_all_languages_of_a_pair_are_one_cluster(tmp_path):
    stories = load_stories(str(save(tmp_path, parallel())))
    assert len({one.cluster for one in stories}) == 8 and len({one.twins for one in stories}) == 24
    chosen = take(stories, 13, 0)
    assert len(chosen) == 12 and len({one.parallel for one in chosen}) == 4


def test_versions_of_a_story_cannot_lie_in_two_splits(tmp_path):
    stories = [one | {"split": "test" if one["language"] == "ja" else "train"} for one in parallel()]
    with pytest.raises(InputError, match="versions of one story, but differ in their split"):
        load_stories(str(save(tmp_path, stories)))


def test_the_gap_between_languages_is_paired(tmp_path):
    def deaf_to_japanese(body):
        prompt = prompt_of(body)
        return "Hmm." if "Tea in ja" in prompt and re.search("Statement: .* first", prompt) else perfect(body)

    stories = parallel()
    del stories[16]["values"][0]
    found = run(tmp_path / "run", save(tmp_path, stories), deaf_to_japanese, tasks=["ad", "vs"])[0]
    assert (found["ad"]["clusters"], found["ad"]["twins"]) == (8, 3 * 16 - 1)
    assert found["ad"]["language_gap"]["reference"] == "en"
    german, japanese = found["ad"]["language_gap"]["languages"].values()
    assert (german["items"], german["difference"]["value"], german["p_adjusted"]) == (47, 0, 1)
    assert japanese["items"] == 48 and japanese["difference"]["value"] == pytest.approx(-1 / 3)
    assert japanese["difference"]["high"] < 0 and japanese["p_adjusted"] == 2 * japanese["p"]
    assert [own["items"] for own in found["vs"]["language_gap"]["languages"].values()] == [15, 16]
    assert "gap between languages" in (tmp_path / "run" / "report.html").read_text()


def test_characters_are_paired_under_other_names(tmp_path):
    stories = [
        story(tag, [("Work.", THREE, "agree", name) for name in names], language=tag, parallel="s")
        for tag, names in (("de", ("Udo", "Eva")), ("ja", ("Ken", "Yui")))
    ]
    gap = run(tmp_path / "run", save(tmp_path, stories))[0]["ad"]["language_gap"]
    assert (gap["reference"], gap["languages"]["ja"]["items"]) == ("de", 2)


def test_questions_are_asked_and_read_in_the_storys_language(tmp_path):
    def by_text(body):
        prompt = prompt_of(body)
        if not (asked := re.search("Statement: Sache(.*)", prompt)):
            return perfect(body)
        attitude = held(prompt)[f"Matter{asked[1]}"]
        return GERMAN.get(attitude, attitude.upper())

    found, server = run(tmp_path / "run", save(tmp_path, translated()), by_text, translated=True)
    prompts = [prompt_of(body) for body in server.bodies]
    assert all(("Statement: Sache" in one) == ("Tea in de" in one) for one in prompts)
    assert not any("agree" in letters(one) for one in prompts if "Tea in de" in one)
    assert found["ad"]["f1"]["value"] == 1 and not found["ad"]["asked_again"]
    assert not {row["gold"] for row in rows(tmp_path / "run")} & set(GERMAN.values())
    assert any("48 of 96 items have no translation" in note for note in read_manifest(tmp_path / "run").notes)
    assert not any("Sache" in query.question for query in queries(task_on(translated())))


def test_a_list_of_candidates_is_translated_whole_or_not_at_all():
    stories = translated()
    del stories[-1]["values"][0]["translations"], stories[-2]["values"][0]["translations"]
    asked = [
        q.question for q in queries(task_on(stories, "vs", translated=True)) if q.row["language"] != "en"
    ]
    assert {("Sache" in one, "Matter" in one) for one in asked} == {(True, False), (False, True)}


def test_the_new_keys_survive_a_data_set(tmp_path):
    stories = [*translated(), *contrasted(1)]
    stories[0]["values"][0]["translations"]["fr"] = {"statement": "Chose.", "options": ["oui", "bof", "non"]}
    stories[-1] |= {"level": "veiled"}
    written = export([str(save(tmp_path, stories))], "hf", tmp_path / "hf", dict)
    assert load_stories(str(tmp_path / "hf" / "data" / "test.parquet")) == written
