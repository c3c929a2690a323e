"""Countries, languages, casts, and attitudes that follow a survey."""

import json
import re
from collections import Counter, defaultdict

import pytest
import scripted_models
from scripted_models import OPTIONS, crew, survey
from support import cqgen, prompt_of, serve

from cqgen.data.bank import load_bank
from cqgen.data.stories import load_stories
from cqgen.domain.records import Statement
from cqgen.domain.scales import side_of
from cqgen.errors import InputError
from cqgen.generate.languages import read_language, require_written_in
from cqgen.generate.pipeline import generate
from cqgen.generate.plan import plan
from cqgen.generate.prepare import prepare
from cqgen.generate.settings import GenerateSettings
from cqgen.store.storage import read_json, read_rows, write_rows

TEXTS = {
    "en": "Somebody left the gate open again, and now the goats are all over the garden eating the beans.",
    "fr": "Quelqu'un a encore laissé le portail ouvert, et maintenant les chèvres mangent tous les haricots.",
    "ja": "誰かがまた門を開けっぱなしにしたから、ヤギが庭に入って豆を全部食べてしまったんだよ。",
    "zh": "又有人没关院门，现在山羊都跑进菜园里，把我们种的豆子全吃光了。",
    "yo": "Ẹnìkan tún ti fi ilẹ̀kùn sílẹ̀, àwọn ewúrẹ́ sì ti wọ inú ọgbà, wọ́n ń jẹ gbogbo ẹ̀wà wa.",
    "ha": "Wani ya sake barin ƙofa a buɗe, yanzu awaki sun shiga cikin lambu suna cin wake da muka shuka.",
    "pcm": "Person don leave di gate open again, na so all di goat dem enter farm dey chop our beans o.",
}


def plans(**settings):
    return plan(load_bank(), GenerateSettings.parse({"stories": 8} | settings))


@pytest.mark.parametrize(
    ("tag", "name", "country"),
    [
        ("yo", "Yoruba", "Nigeria"),
        ("Hausa", "Hausa", "Nigeria"),
        ("pcm", "Nigerian Pidgin", "Nigeria"),
        ("Nigerian Pidgin", "Nigerian Pidgin", "Nigeria"),
        ("Bengali", "Bengali", "Bangladesh"),
        ("ha-NE", "Hausa (ha-NE)", "Niger"),
    ],
)
def test_any_language_has_a_name_and_a_home(tag, name, country):
    assert {(one.language_name, one.country) for one in plans(language=tag)} == {(name, country)}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"language": "Elvish"}, "no known language"),
        ({"country": "Atlantis"}, "no known country"),
        ({"cast": ["Ann", "ann", "Bo", "Cy"]}, "four or more"),
        ({"attitudes": "survey"}, "needs a --country"),
        ({"attitudes": "survey", "country": "JP"}, "needs answers from Japan"),
        ({"attitudes": "contrast", "country": "JP", "twins": False}, "--no-twins"),
    ],
)
def test_a_wrong_setting_names_the_fix(settings, cause):
    with pytest.raises(InputError, match=cause):
        plans(**settings)


def test_countries_and_scenes_are_taken_in_turn_with_the_users_cast():
    cast = ("Ada", "Bo", "Cy", "Di")
    made = plans(country=["ng", "South Korea"], scene=["a wake", "a queue"], cast=cast)
    assert Counter(one.country for one in made) == {"Nigeria": 2, "South Korea": 2}
    assert Counter(one.setting.removesuffix(f", in {one.country}") for one in made) == {
        "a wake": 2,
        "a queue": 2,
    }
    assert {tuple(sorted(one.cast)) for one in made} == {cast}


@pytest.mark.parametrize("tag", TEXTS)
def test_a_text_passes_for_its_own_language_alone(tag):
    require_written_in(read_language(tag), TEXTS[tag])
    for other in TEXTS.keys() - {tag} - ({"pcm"} if tag == "en" else set()):
        with pytest.raises(ValueError, match="must be in"):
            require_written_in(read_language(tag), TEXTS[other])


@pytest.mark.parametrize("tag", ["tiv", "ja-Latn"])
def test_a_language_that_is_not_detected_has_its_script_checked(tag):
    require_written_in(read_language(tag), TEXTS["en"])
    with pytest.raises(ValueError, match="Latin script"):
        require_written_in(read_language(tag), TEXTS["ja"])


def test_one_plan_is_written_in_each_language_and_the_wrong_one_is_asked_for_again(tmp_path):
    names = [f"Ade{letter}" for letter in "bcdfghjk"]

    def write(prompt):
        turns = json.loads(scripted_models.write(prompt))["turns"]
        if "could not be used" not in prompt:
            return json.dumps({"turns": turns})
        words = TEXTS["fr" if "in French" in prompt else "yo"].split()
        for n, turn in enumerate(turn for turn in turns if "<" not in turn["text"]):
            turn["text"] = " ".join(words[n::2] + words[:n] + words[n + 1 :: 2])
        return json.dumps({"turns": turns})

    def answer(body):
        return json.dumps({"names": names}) if "given names" in prompt_of(body) else crew(write=write)(body)

    french = {"statement_fr": "Les phares comptent", "options_fr": "oui | bof | non"}
    write_rows(tmp_path / "s.jsonl", [row | french for row in read_rows(survey(tmp_path, 1))])
    given = {"values": str(tmp_path / "s.jsonl"), "language": ["fr", "yo"], "regime": "multiple", "votes": 1}
    with serve(answer) as server:
        given |= {"stories": 2, "words": [25, 120], "writer": server.model()}
        metrics = generate(GenerateSettings.parse(given), tmp_path / "run")["generate"]
    assert metrics["stories"] == {"planned": 4, "written": 4, "with labels": 4}
    assert sum("but reads as" in prompt_of(body) for body in server.bodies) == 2
    fr, fr_twin, yo, yo_twin = load_stories(str(tmp_path / "run"))
    assert (fr.country, yo.country) == ("France", "Nigeria") and set(yo.speakers) < set(names)
    assert fr.pair == fr_twin.pair != yo.pair == yo_twin.pair
    assert fr.parallel == yo.parallel != fr_twin.parallel == yo_twin.parallel
    assert [v.attitude for v in fr.values] == [v.attitude for v in yo.values] and len(yo.values) == 4
    assert fr.values[0].translations["fr"].options == ("oui", "bof", "non") and not yo.values[0].translations


def test_survey_attitudes_follow_each_countrys_shares_in_both_twins():
    shares = {"Japan": (0.6, 0.3, 0.1), "Peru": (0.0, 0.5, 0.5)}
    statements = [
        Statement(statement=subject, options=OPTIONS, distributions=shares)
        for subject in scripted_models.SUBJECTS
    ]
    given = GenerateSettings(stories=800, country=("JP", "PE"), attitudes="survey")
    counts = defaultdict(Counter)
    for one in plan(statements, given):
        for key, values in one.planned.items():
            counts[one.country, key[-1]].update(value.attitude for value in values)
            assert all(v.typical == shares[one.country][OPTIONS.index(v.attitude)] for v in values)
    for (country, _), count in counts.items():
        assert [count[option] / count.total() for option in OPTIONS] == pytest.approx(
            shares[country], abs=0.05
        )


def test_answers_are_no_part_of_a_run_that_names_no_country(shared_data):
    given = {
        "stories": 2,
        "values": str(shared_data / "surveys" / "global_opinions.json"),
        "writer": "batch:w",
    }
    assert not any(s.distributions for s in prepare(GenerateSettings.parse(given)).statements)


def test_contrast_pairs_each_countrys_majority_with_an_untypical_twin(tmp_path, shared_data):
    def held(prompt, pattern):
        return re.findall(pattern, prompt, re.MULTILINE)

    def answer(body):
        """Each value has one turn, with its attitude backwards so that it echoes no statement."""
        prompt = prompt_of(body)
        said = held(prompt, r"^\[(\d+)\] .*?: <(.*)>$")
        if cast := held(prompt, r"^Speakers: (.*?)\. All"):
            names = cast[0].split(", ")
            talk = [(names[n % len(names)], text) for n, text in enumerate(scripted_models.SMALL_TALK)]
            talk += [(names[0], f"<{attitude[::-1]}>") for attitude in held(prompt, r"^  everyone: (.*)$")]
            return json.dumps({"turns": [{"speaker": name, "text": text} for name, text in talk]})
        if wanted := held(prompt, r"^  everyone now: (.*) \(turns (\d+)\)$"):
            speaker = scripted_models.turns_in(prompt)[0][0]
            edits = [
                {"turn": at, "becomes": [{"speaker": speaker, "text": f"<{a[::-1]}>"}]} for a, at in wanted
            ]
            return json.dumps({"edits": edits})
        sound = {"contradicted_in": [], "stated_in": [], "note": ""}
        found = [
            {"number": n, "shown_in": [at], "turns": [at], "answer": text[::-1], **sound}
            for n, (at, text) in enumerate(said, 1)
        ]
        return json.dumps({"verdicts": found, "readings": found})

    with serve(answer) as server:
        cqgen(
            *("generate", "--values", shared_data / "surveys" / "global_opinions.json", "--stories", 8),
            *("--country", "Nigeria", "--country", "Japan", "--attitudes", "contrast", "--votes", 1),
            *("--writer", server.model(), "--set", "words=[25,120]", "--out", tmp_path / "run"),
        )
    stories = load_stories(str(tmp_path / "run"))
    assert Counter(story.country for story in stories) == {"Nigeria": 4, "Japan": 4}
    firsts = []
    for story, twin in zip(stories[::2], stories[1::2], strict=True):
        for pair in zip(story.values, twin.values, strict=True):
            untypical, typical = sorted(pair, key=lambda value: value.typical)
            assert typical.attitude == typical.majority == untypical.majority
            assert side_of(typical, typical.attitude) != side_of(typical, untypical.attitude)
            firsts.append(typical is pair[0])
    assert len(firsts) == 20 and 8 <= sum(firsts) <= 12

    with serve(lambda body: "A") as server:
        cqgen(
            "eval",
            tmp_path / "run",
            "--model",
            server.model(),
            "--mode",
            "direct",
            "--out",
            tmp_path / "eval",
        )
    gap = read_json(tmp_path / "eval" / "metrics.json")["ad"]["stereotype_gap"]
    assert gap["items"] == 20 and set(gap["countries"]) == {"Nigeria", "Japan"}
