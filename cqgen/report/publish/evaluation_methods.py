"""The methods of an evaluation, and of a comparison of several.

A `run` has a manifest's `config`, `inputs`, `models` and `notes`, and its `metrics`. The runs of an older
comparison have no `inputs` or `models`.
"""

from collections.abc import Iterator, Sequence

from cqgen.models.spec import FINDER, model_can
from cqgen.report.publish.phrases import Found, counted, hashed, joined, model_named, sampling
from cqgen.report.tables.comparison import is_before_and_after, tasks_of
from cqgen.report.wording import COMPANIONS, label, task_name
from cqgen.tasks import task_class

_JUDGES = ("judge", "second_judge", "arbiter")
_LIMITS = ("max_tokens", "max_completion_tokens")
_SWITCHES = {
    "excerpts": ("", "only the evidence turns of each story"),
    "translated": ("", "statements and options in the story's language where it had translations"),
    "word_labels": ("ad", "AD labels that were words in place of letters"),
    "free_form": ("ad", "no set form for reasoning in AD"),
    "hard_distractors": ("vs", "rival attitudes among the VS candidates"),
    "hide_count": ("vs", "no count of the VS candidates that are held"),
}
"""By setting: the one task that it bears on, if any, and what it does."""
_CLUSTERS = {"global-mmlu": "a question in all its languages", "msqa": "a question", "rubric": "a prompt"}
_STORY_CLUSTER = "a story with any twin and parallel versions"
_TESTS = (
    "Differences are paired by item. Each p is two-sided, and the larger of a permutation test that swaps "
    "whole clusters and a jackknife t-test."
)


def of_evaluation(run: Found) -> Iterator[str]:
    """Yield the sentences on one evaluation."""
    tasks = list(run["metrics"])
    yield f"We evaluated {_model(run)} on {_source([run])}: {_items(run['metrics'], tasks)}."
    yield from _protocol(run, tasks, "The model")
    yield from _controls([run], tasks)
    yield from _unreadable([run], tasks)
    yield _intervals(tasks)
    summaries = run["metrics"].values()
    if any("lead" in control for summary in summaries for control in summary["controls"].values()):
        yield _TESTS


def of_comparison(comparison: Found) -> Iterator[str]:
    """Yield the sentences on a comparison. Runs that were asked alike are described together."""
    tasks = tasks_of(comparison)
    runs = [run | {"notes": _notes_of(run, comparison["notes"])} for run in comparison["runs"]]
    yield f"We compared {len(runs)} runs on the same items of {_source(runs)}: {_items(comparison, tasks)}."
    models = "; ".join(f"“{run['name']}” is {_model(run)}" for run in runs)
    yield f"Of these, {models}."
    alike: dict[tuple[str, ...], list[Found]] = {}
    for run in runs:
        alike.setdefault(tuple(_protocol(run, tasks, "")), []).append(run)
    for group in alike.values():
        where = "each run" if len(alike) == 1 else joined(run["name"] for run in group)
        yield from _protocol(group[0], tasks, f"The model in {where}")
    yield from _controls(runs, tasks)
    yield from _unreadable(runs, tasks)
    yield _intervals(tasks)
    yield _TESTS
    arms = comparison.get("arms")
    ranked = arms or not is_before_and_after(runs)
    if ranked and any(len(comparison[task].get("pairs", ())) > 1 for task in tasks):
        yield (
            "Every two entries of a ranking were tested, with Holm's correction over a task's pairs, and are "
            "tied where the corrected p is 0.05 or more."
        )
    elif len(runs) > 2 and not arms:
        yield "Each run was tested against the first, with Holm's correction over those tests."
    if arms:
        each = joined(f"{name} ({joined(members)})" for name, members in arms.items())
        yield (
            f"Training seeds are pooled as {each}. Such an arm's score is the mean of its seeds, and its "
            "intervals and tests cover the seed too, by a Student's t margin that is added in squares."
        )


def _notes_of(run: Found, notes: Sequence[str]) -> list[str]:
    """Leave out the notes on the run's model that a comparison gives under other runs' names."""
    name = (run["config"]["model"] or {}).get("name")
    holders = ((note, note.partition(f": {name} ")) for note in notes)
    return [note for note, (names, some, _) in holders if not some or f", {run['name']}," in f", {names},"]


def _model(run: Found, role: str = "model") -> str:
    if not (spec := run["config"][role]):
        return f"the replies in {run['config']['replies']}"
    return model_named(spec, run.get("models", {}).get(role))


def _source(runs: Sequence[Found]) -> str:
    config = runs[0]["config"]
    setting, key = ("source", "the source") if "task" in config else ("stories", "stories")
    source = hashed(config[setting], (run.get("inputs", {}).get(key) for run in runs))
    if languages := config.get("languages"):
        source += f", in {joined(languages)}"
    if limit := config["limit"]:
        source = f"a subset (limit {limit:,}, seed {config['seed']}) of {source}"
    return source


def _items(results: Found, tasks: Sequence[str]) -> str:
    return "; ".join(
        f"{counted(results[task]['items'], 'item')} of {_task(task)}, "
        f"scored by {label(results[task]['headline'])}"
        for task in tasks
    )


def _task(task: str) -> str:
    title = label(task)
    return title if task in COMPANIONS else title[0].lower() + title[1:]


def _protocol(run: Found, tasks: Sequence[str], subject: str) -> Iterator[str]:
    """Yield how the run's model was asked, in a sentence that starts with `subject`, and who graded it."""
    config = run["config"]
    if spec := config["model"]:
        how = _reading if model_can(spec, "judge_entailment") else _asking
        yield from how(run, tasks, subject)
        if options := list(_options(config, tasks)):
            yield f"It was given {joined(options)}."
    judged = [task for task in tasks if task in COMPANIONS or task_class(task).needs_judge]
    if judged and (judges := [role for role in _JUDGES if config.get(role)]):
        panel = joined(_model(run, role) + " as arbiter" * (role == "arbiter") for role in judges)
        yield f"{joined(map(task_name, judged))} replies were graded by {panel}."
    if "vs" in tasks:
        # A run that does not record these settings used the paper's.
        drawn = "matched to the held values" if config.get("distractors") == "matched" else "drawn uniformly"
        formula = "capped" if config.get("vs_formula") == "capped" else "CQ-Bench paper's"
        yield f"False VS candidates were {drawn}, unless a story came with its own."
        yield f"VS recall is by the {formula} formula."


def _reading(run: Found, tasks: Sequence[str], subject: str) -> Iterator[str]:
    config = run["config"]
    yield f"{subject} is an entailment classifier, so it had no prompt and wrote no text."
    if not config.get("excerpts") or tasks != ["ad"]:
        finder = model_named(config.get("finder") or {"name": FINDER}, run.get("models", {}).get("finder"))
        yield f"It judged each statement from the turns found by {finder}."


def _asking(run: Found, tasks: Sequence[str], subject: str) -> Iterator[str]:
    config, spec = run["config"], run["config"]["model"]
    labelled = [task for task in tasks if task in COMPANIONS or task_class(task).has_labels]
    scored = labelled if config["mode"] == "score" else []
    written = [task for task in tasks if task not in scored]
    if scored:
        yield (
            f"{subject} answered in score mode: for {joined(map(task_name, scored))} it gave the option "
            "whose label had the highest log-probability, with no decoding."
        )
    if written:
        how = "to reason and then answer" if config["mode"] == "reason" else "to answer directly"
        opening = f"For {joined(map(task_name, written))} it" if scored else subject
        yield f"{opening} was asked {how}, {sampling(spec, run['notes'])}, {_limit(config, written)}."
        if config.get("ask_again"):
            yield "Any finished reply with no clear answer got one follow-up turn."
    if extra := [f"{key}={value}" for key, value in spec["extra_body"].items() if value is not None]:
        yield f"Each request set {joined(extra)}."
    if samples := config.get("samples"):
        drawn = sampling(spec, run["notes"], config["temperature"])
        yield f"For best and worst of N, it was asked each question {counted(samples, 'more time')}, {drawn}."


def _limit(config: Found, tasks: Sequence[str]) -> str:
    spec = config["model"]
    if own := [spec["extra_body"][key] for key in _LIMITS if key in spec["extra_body"]]:
        return f"in at most {own[-1]} tokens" if own[-1] else "within the server's own token limit"
    thinking = f", plus {spec['thinking_tokens']:,} for thinking" if spec["thinking_tokens"] else ""
    if config["max_tokens"]:
        return f"in at most {config['max_tokens']:,} tokens{thinking}"
    if "task" in config:
        return f"within cqgen's default token limit{thinking}"
    limits = {task: f"{task_class(task).tokens[config['mode'] == 'reason']:,} tokens" for task in tasks}
    named = len(set(limits.values())) > 1
    each = joined(limit + f" for {task_name(task)}" * named for task, limit in limits.items())
    return f"in at most {each}{thinking}"


def _options(config: Found, tasks: Sequence[str]) -> Iterator[str]:
    yield from (words for key, (task, words) in _SWITCHES.items() if config.get(key) and task in ("", *tasks))
    if config.get("shots") and ("task" in config or "ad" in tasks):
        yield "up to " * ("task" in config) + counted(config["shots"], "worked example")
    if config.get("template") == "harness":
        yield "lm-evaluation-harness's prompt"
    if config.get("prompts") and not model_can(config["model"], "judge_entailment"):
        yield f"prompts from {config['prompts']} where that folder replaces cqgen's"


def _controls(runs: Sequence[Found], tasks: Sequence[str]) -> Iterator[str]:
    asked = [run for run in runs if any("no_story" in run["metrics"][task]["controls"] for task in tasks)]
    if asked:
        wrong = any("wrong_story" in run["metrics"][task]["controls"] for run in asked for task in tasks)
        where = f" in {joined(run['name'] for run in asked)}" if len(asked) < len(runs) else ""
        other = " and with a wrong one" * wrong
        yield f"As a control{where}, items were also asked with no story{other}."


def _unreadable(runs: Sequence[Found], tasks: Sequence[str]) -> Iterator[str]:
    statuses = [run["metrics"][task]["status"] for run in runs for task in tasks]
    seen = {name for status in statuses for name, count in status.items() if count}
    if seen & {"unparsed", "truncated", "refused"}:
        yield "Items whose reply was unreadable, cut off or refused stay in the denominator."
    if seen & {"too_long", "unscored", "no_reply"}:
        yield "Items that were too long for the model, or got no reply or no verdict, are left out."


def _intervals(tasks: Sequence[str]) -> str:
    return (
        "Scores have 95% Wilson intervals at the effective sample size of a cluster jackknife, where a "
        f"cluster is {_CLUSTERS.get(tasks[0], _STORY_CLUSTER)}."
    )
