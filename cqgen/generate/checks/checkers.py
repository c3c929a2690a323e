"""Open the checker that a run's settings name."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from cqgen.data.splits import overlap
from cqgen.errors import InputError
from cqgen.generate.checks.findings import Checker
from cqgen.generate.checks.reading import ReaderChecker
from cqgen.generate.checks.veiled import VeiledChecker
from cqgen.generate.settings import CheckerSettings
from cqgen.models import open_model
from cqgen.models.scale_out.cluster import Cluster
from cqgen.models.spec import READER
from cqgen.models.training import training_of
from cqgen.prompts import Prompts
from cqgen.reader.reader import open_reader
from cqgen.store.runs import Run


@contextmanager
def open_checker(
    settings: CheckerSettings, run: Run, prompts: Prompts, cluster: Cluster | None = None
) -> Iterator[Checker]:
    with open_model(settings.checker, run, "checker", settings.seed, cluster) as model:
        if settings.checker.can("judge_entailment"):
            yield ReaderChecker(open_reader(model, settings.finder, run))
        else:
            yield VeiledChecker(model, prompts)


def trained_on(settings: CheckerSettings, statements: Iterable[str]) -> list[str]:
    """Return the statements that were in the checker's training data, reworded or not."""
    training = training_of(settings.checker)
    return overlap(training.statements, statements) if training else []


def is_english(language: str) -> bool:
    return language.casefold()[:3] in ("en", "en-", "en_", "eng")


def require_chat_checker(settings: CheckerSettings) -> None:
    """Refuse an `nli:` checker, which reads adjacent turns alone, for veiled stories."""
    if settings.checker.can("judge_entailment"):
        raise InputError(
            f"{settings.checker.name} cannot check veiled stories. Name a chat model with --checker."
        )


def require_language(settings: CheckerSettings, languages: Iterable[str]) -> None:
    """Refuse the default checker for stories that are not in English."""
    others = sorted(name for name in languages if not is_english(name))
    if others and settings.checker.name == READER:
        raise InputError(
            f"the default checker reads English alone, not {others[0]!r}. Name another with --checker."
        )
