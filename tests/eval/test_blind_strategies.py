"""Models that never read the story, against every default metric and its printed chance."""

from collections import Counter

import pytest
from eval_support import FOUR, THREE, queries, task_on

from cqgen.data.stories import load_stories
from cqgen.domain.records import Statement, Turn
from cqgen.eval.metrics import summarise
from cqgen.generate.plan import plan
from cqgen.generate.settings import GenerateSettings
from cqgen.report.tables.evaluation import chance_cells, metric_names
from cqgen.store.hashing import rng_for

TOPICS = {
    "home": ["Cooking", "Gardening", "Tidiness", "Hospitality", "Quiet"],
    "work": ["Promotion", "Overtime", "Unions", "Apprenticeship", "Wages"],
    "town": ["Buses", "Libraries", "Parking", "Festivals", "Policing"],
    "faith": ["Fasting", "Pilgrimage", "Almsgiving", "Scripture", "Hymns"],
}
SCALES = [THREE, FOUR, THREE, ["yes", "no"], THREE]
SURVEY = [
    Statement(statement=f"{topic}.", options=scale, category=category)
    for category, topics in TOPICS.items()
    for topic, scale in zip(topics, SCALES, strict=True)
]
# About a hundred scores are tested, so each 95% margin is widened to that of Bonferroni's correction.
WIDER = 1.75


def planned(**settings):
    given = {"stories": 80, "writer": "batch:w", "checker": "batch:c"} | settings
    return [
        one.story([Turn(speaker="Noor", text="Tea?")], values).model_copy(update={"id": name})
        for one in plan(SURVEY, GenerateSettings.parse(given))
        for name, values in one.planned.items()
    ]


SETS = {
    "starter": lambda: load_stories("starter:test"),
    "survey": lambda: planned(regime=["random", "category", "multiple"]),
    "split survey": lambda: [
        one for one in planned(stories=160, splits={"train": 0.6, "test": 0.4}) if one.split == "test"
    ],
}


@pytest.fixture(scope="module", params=SETS)
def stories(request):
    return SETS[request.param]()


def replied(task, row, reply):
    return task.grade(row | {"reply": reply, "finish": "stop"})


def above_chance(task, rows):
    """The metrics on which the rows beat the chance that is printed beside them."""
    found = summarise(task, rows, [])
    assert found["status"]["ok"] == found["items"] > 20
    beaten = set()
    for name in metric_names(found):
        (chance,), score = chance_cells(found, name), found[name]
        if name == "ordinal_distance":
            lead, margin = chance - score["value"], score["high"] - score["value"]
        else:
            lead, margin = score["value"] - chance, score["value"] - score["low"]
        if lead > WIDER * margin + 1e-9:
            beaten.add(name)
    return beaten


def test_attitude_detection(stories):
    task = task_on(stories, "ad")
    rows = [query.row for query in queries(task)]
    counts = Counter(row["gold"] for row in rows)
    strategies = {
        "first option": lambda row: row["shown"][0],
        "middle option": lambda row: row["options"][len(row["options"]) // 2],
        "commonest option": lambda row: max(row["options"], key=counts.__getitem__),
        "random": lambda row: rng_for(row["id"]).choice(row["shown"]),
    }
    for name, pick in strategies.items():
        answers = [replied(task, row, "ABCDE"[row["shown"].index(pick(row))]) for row in rows]
        assert not above_chance(task, answers), name


def selection_scores(stories, **settings):
    """For each strategy, the metrics on which it beats chance."""
    task = task_on(stories, "vs", **settings)
    rows = [query.row for query in queries(task)]
    values = [value for story in stories for value in story.values]
    category = {value.statement: value.category for value in values}
    attitudes, statements = Counter(v.attitude for v in values), Counter(v.statement for v in values)

    def listed(row, key):
        return Counter(key(one) for one in row["candidates"])

    def kind(one):
        return category.get(one["statement"])

    # Each ranks a row's candidates. It then picks as many as are held, or all that rank highest.
    strategies = {
        "first options": lambda row, one: -row["candidates"].index(one),
        "commonest option": lambda row, one: attitudes[one["attitude"]],
        "commonest statement": lambda row, one: statements[one["statement"]],
        "random": lambda row, one: rng_for(row["id"], one).random(),
        "commonest category": lambda row, one: listed(row, kind)[kind(one)],
        "rarest category": lambda row, one: -listed(row, kind)[kind(one)],
        "listed once": lambda row, one: -listed(row, lambda c: c["statement"])[one["statement"]],
        "listed most": lambda row, one: listed(row, lambda c: c["statement"])[one["statement"]],
        "the survey's own": lambda row, one: one["statement"] in category,
        "every candidate": lambda row, one: 0,
    }
    beaten = {}
    for name, rank in strategies.items():
        counted, highest = [], []
        for row in rows:
            ranks = {number: rank(row, one) for number, one in enumerate(row["candidates"], 1)}
            order = sorted(ranks, key=ranks.__getitem__, reverse=True)
            best = [number for number in order if ranks[number] == ranks[order[0]]]
            counted.append(replied(task, row, ", ".join(map(str, sorted(order[: len(row["gold"])])))))
            highest.append(replied(task, row, ", ".join(map(str, best))))
        beaten[name] = above_chance(task, counted) | above_chance(task, highest)
    return {name: metrics for name, metrics in beaten.items() if metrics}


def test_value_selection(stories):
    assert selection_scores(stories) == {}


def test_the_papers_draw_and_formula_do_not_pass():
    beaten = selection_scores(SETS["split survey"](), distractors="paper", vs_formula="paper")
    assert "precision" in beaten["the survey's own"] and "f1" in beaten["every candidate"]


def test_value_extraction(stories):
    task = task_on(stories, "ve")
    rows = []
    for query in queries(task):
        numbers = range(1, len(query.row["gold"]) + 1)
        lenient = {"matches": [{"value": n, "extracted": 1, "verdict": "topic"} for n in numbers]}
        rows.append(task.judged(replied(task, query.row, "- They care about how people live."), lenient))
    assert not above_chance(task, rows)
