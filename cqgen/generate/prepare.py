"""All that `cqgen generate` can settle, and refuse, before a model loads."""

from collections.abc import Sequence
from dataclasses import dataclass
from textwrap import shorten

from cqgen.data.splits import overlap
from cqgen.data.stories import load_stories
from cqgen.data.surveys import load_statements, some_of
from cqgen.domain.records import Statement
from cqgen.errors import InputError
from cqgen.generate.checks.checkers import is_english, require_chat_checker, require_language
from cqgen.generate.checks.reading import can_confirm
from cqgen.generate.languages import read_language
from cqgen.generate.plan import Plan, plan
from cqgen.generate.settings import GenerateSettings
from cqgen.models.local import runtime
from cqgen.models.scale_out.cluster import Cluster
from cqgen.models.spec import sharing_the_gpu


@dataclass(frozen=True)
class Prepared:
    settings: GenerateSettings
    """With the method chosen."""
    statements: list[Statement]
    plans: Sequence[Plan]
    notes: list[str]


def prepare(settings: GenerateSettings, cluster: Cluster | None = None) -> Prepared:
    """Choose the method and the statements, and plan the stories, with no model loaded."""
    require_language(settings, settings.language)
    models = sharing_the_gpu({"writer": settings.writer, "checker": settings.checker})
    settings = settings.model_copy(update={"method": _method(settings, cluster), **models})
    notes = []
    if settings.writer.name == settings.checker.name:
        notes.append(
            f"{settings.writer.name} checks its own stories. A checker of another family is sterner."
        )
    statements = [_as_needed(statement, settings) for statement in _usable(settings, notes)]
    plans = plan(statements, settings)
    if few := sum(len(one.devices) < settings.values_per_story for one in plans):
        notes.append(
            f"{few} of {len(plans)} pairs have fewer than {settings.values_per_story} statements: their "
            f"split{', country' * (settings.attitudes != 'balanced')} or category has too few, once "
            "near-duplicates count as one."
        )
    return Prepared(settings, statements, plans, notes)


def _method(settings: GenerateSettings, cluster: Cluster | None) -> str:
    others = [tag for tag in settings.language if not is_english(tag)]
    if settings.method == "turns" and others:
        raise InputError(f"the method `turns` writes English alone. For {others[0]!r}, use `whole`.")
    method = _default_method(settings, cluster) if settings.method == "auto" else settings.method
    if settings.level == "veiled":
        if method == "turns":
            raise InputError(
                "the CPU's turn-by-turn writer cannot write veiled stories. Name a capable chat model with "
                "--writer; to run a local one on the CPU anyway, add --set method=whole."
            )
        require_chat_checker(settings)
    return method


def _default_method(settings: GenerateSettings, cluster: Cluster | None) -> str:
    plain = settings.writer.can("load_weights") and not settings.writer.can("reserve_gpu")
    if not (plain and all(map(is_english, settings.language))):
        return "whole"
    on_cpu = not cluster.placement.gpus if cluster else runtime.device() == "cpu"
    return "turns" if on_cpu else "whole"


def _as_needed(statement: Statement, settings: GenerateSettings) -> Statement:
    """Keep only the run's own countries and languages, so that the others are no part of its hash."""
    if not statement.distributions and not statement.translations:
        return statement
    given = {tag.casefold(): translation for tag, translation in statement.translations.items()}
    translations = {
        tag: translation
        for tag in settings.language
        if (translation := given.get(tag.casefold().replace("_", "-")) or given.get(read_language(tag).code))
    }
    distributions = {
        name: shares for name, shares in statement.distributions.items() if name in settings.country
    }
    return statement.model_copy(update={"translations": translations, "distributions": distributions})


def _usable(settings: GenerateSettings, notes: list[str]) -> list[Statement]:
    statements = load_statements(settings.values)
    stories = [story for source in settings.exclude for story in load_stories(source)]
    reserved = [value.statement for story in stories for value in (*story.values, *story.dropped)]
    taken = set(overlap(reserved, [statement.statement for statement in statements]))
    left = [statement for statement in statements if statement.statement not in taken]
    if taken:
        notes.append(f"{len(taken)} statements occur in {', '.join(settings.exclude)}, and are left out.")
    if settings.checker.can("judge_entailment"):
        if unread := [repr(shorten(one.statement, 100)) for one in left if not can_confirm(one)]:
            notes.append(
                f"{len(unread)} statements are left out, because an nli: checker cannot confirm questions, "
                f"or scales with no for and against; a chat model can. They are {some_of(unread, 10)}."
            )
        left = list(filter(can_confirm, left))
    if not left:
        raise InputError(f"no statement of {settings.values} can be used. {' '.join(notes)}")
    return left
