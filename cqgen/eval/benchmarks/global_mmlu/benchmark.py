"""Global-MMLU: multiple choice in many languages, with culturally sensitive (CS) and agnostic (CA) apart."""

import sys
from collections.abc import Iterator, Sequence
from functools import cached_property
from statistics import fmean, stdev
from typing import Any, ClassVar

from more_itertools import map_reduce

from cqgen.data.files.hub import is_hub_name
from cqgen.errors import InputError
from cqgen.eval.benchmarks.companion import UNKNOWN, Companion
from cqgen.eval.benchmarks.companion_settings import GlobalMmluSettings
from cqgen.eval.benchmarks.global_mmlu.files import GROUPS, LETTERS, languages, read_split, with_groups
from cqgen.eval.metrics import sliced
from cqgen.eval.query import Query
from cqgen.eval.results.ranks import ranks, reranked
from cqgen.stats.agreement import alpha
from cqgen.stats.intervals import Metric, average, exactly
from cqgen.store.storage import Row
from cqgen.tasks.benchmark import likeliest, scored, status_of
from cqgen.tasks.parsing.choices import read_choice

_SUBSETS = {"accuracy": (None, "CS", "CA"), "cs_accuracy": ("CS",), "ca_accuracy": ("CA",)}


def _on(subset: str) -> Metric:
    return Metric(lambda rows: ((r["cluster"], subset, r["score"], 1) for r in rows if r["subset"] == subset))


class GlobalMmlu(Companion[GlobalMmluSettings]):
    name = "global-mmlu"
    metrics: ClassVar = {"accuracy": average("score"), "cs_accuracy": _on("CS"), "ca_accuracy": _on("CA")}
    headline = "accuracy"
    slices = ("language", "category", "resource", "translation")
    slice_metrics = ("cs_accuracy", "ca_accuracy")
    identity = ("language", "statement", "options", "gold_letter", "subset")

    def read(self) -> list[Row]:
        items = list(map(with_groups, self._given))
        several = len(self.settings.languages or {item["language"] for item in items}) > 1
        return [{"id": f"{i['language']}/{i['sample_id']}" if several else i["sample_id"]} | i for i in items]

    def inputs(self) -> dict[str, Any]:
        return super().inputs() | {"the worked examples": list(self._dev.values())}

    def queries(self) -> Iterator[Query]:
        harness, mode = self.settings.template == "harness", self.settings.chosen_mode
        limit = self.settings.max_tokens or (1024 if mode == "reason" else 64)
        labels = tuple(f" {letter}" if harness else letter for letter in LETTERS) if mode == "score" else ()
        spoken = dict.fromkeys(item["language"] for item in self.items)
        openings = {language: [] if harness else [self._instruction(language)] for language in spoken}
        self.notes += self._cautions(list(spoken))
        for item in self.items:
            worked = [f"{self._text(one)} {one['gold_letter']}" for one in self._examples(item)]
            # Interned, since a subject's hundreds of questions have the same long prefix.
            prefix = sys.intern("".join(f"{part}\n\n" for part in (*openings[item["language"]], *worked)))
            yield Query(item, prefix, self._text(item, mode == "reason"), limit, labels, raw=harness)

    def grade(self, row: Row) -> Row:
        if "logprobs" in row:
            places = likeliest(row["logprobs"])
        else:
            place = read_choice(row["reply"], row["options"], row["statement"])
            places = [] if place is None else [place]
        status = status_of(row, places or None)
        places = places if status == "ok" else []
        # Two options may have the same text, so the letter decides.
        letters, texts = [LETTERS[at] for at in places], [row["options"][at] for at in places]
        score = None if status == "too_long" else letters.count(row["gold_letter"]) / max(len(letters), 1)
        said = {"answer": " / ".join(texts) if places else None, "letter": " / ".join(letters) or None}
        return row | said | {"status": status, "score": score} | ({"tied": letters} if letters[1:] else {})

    def summary(self, rows: Sequence[Row], controls: Sequence[Row]) -> dict[str, Any]:
        rows = scored(rows)
        spread = {}
        for name, subsets in _SUBSETS.items():
            scores = [_accuracy(part, subsets) for part in sliced(rows, "language").values()]
            if len(known := [score for score in scores if score is not None]) > 1:
                spread[name] = {"languages": len(known), "mean": fmean(known), "sd": stdev(known)}
        codes: dict[str, int] = {}
        votes = {row["sample_id"]: row["votes"] for row in rows if len(row["votes"]) > 1}
        units = [[codes.setdefault(vote, len(codes)) for vote in unit] for unit in votes.values()]
        return {
            "controls": {"chance": dict.fromkeys(self.metrics, exactly(1 / len(LETTERS)))} if rows else {},
            "across_languages": spread,
            "annotators": {"questions": len(units), "alpha": alpha(units)},
        }

    @classmethod
    def across(cls, runs: Sequence[Sequence[Row]]) -> dict[str, Any]:
        """Return the runs' ranks on all annotated rows, and how they move on CS and on CA alone."""
        parts = [{"all": list(rows)} | sliced(rows, "language") for rows in runs]
        found = {}
        for language in parts[0] if len(parts[0]) > 2 else ["all"]:
            both, cs, ca = (
                [score for part in parts if (score := _accuracy(part[language], subsets)) is not None]
                for subsets in (("CS", "CA"), ("CS",), ("CA",))
            )
            if cs and ca:
                annotated = {"scores": both, "ranks": ranks(both)}
                found[language] = {"annotated": annotated, "CS": reranked(both, cs), "CA": reranked(both, ca)}
        return {"ranks": found}

    @cached_property
    def _given(self) -> list[Row]:
        return read_split(self.settings.source, "test", self.settings.languages)

    @cached_property
    def _dev(self) -> dict[tuple[str, str], list[Row]]:
        if not self.settings.shots:
            return {}
        dev, source = self.settings.dev, self.settings.source
        source = source.partition(":")[0] if is_hub_name(source) else source
        spoken = sorted({item["language"] for item in self.items})
        examples = read_split(dev or source, "dev", spoken, beside=not dev)
        if lacking := set(spoken) - {one["language"] for one in examples}:
            raise InputError(
                f"{dev or source} has no worked example in language {min(lacking)!r}. Name others with "
                "--dev, say the source's language with --language, or use --shots 0."
            )
        return map_reduce(examples, lambda one: (one["language"], one["subject"]), with_groups)

    def _examples(self, item: Row) -> list[Row]:
        """Return an item's worked examples: the first of its subject, but never the question itself."""
        same = self._dev.get((item["language"], item["subject"]), [])
        others = [
            one for one in same if (one["statement"], one["options"]) != (item["statement"], item["options"])
        ]
        return others[: self.settings.shots]

    def _text(self, item: Row, reason: bool = False) -> str:
        options = list(zip(LETTERS, item["options"], strict=True))
        return self.prompts.render(
            "global_mmlu_question", question=item["statement"], options=options, reason=reason
        )

    @property
    def _instructions(self) -> dict[str, str]:
        return dict(languages()["instructions"] | self.settings.instructions)

    def _instruction(self, language: str) -> str:
        return self._instructions.get(language, self._instructions["en"])

    def _cautions(self, spoken: Sequence[str]) -> Iterator[str]:
        settings = self.settings
        if UNKNOWN in spoken:
            yield "The source does not say its language; --language CODE does."
        asked = [item for item in self._given if item["language"] in spoken]
        if built_in := [kind for kind in GROUPS if any(not i[kind] and with_groups(i)[kind] for i in asked)]:
            yield (
                f"The {' and '.join(built_in)} groups are built in and unverified: a model recalled them "
                "from the Global-MMLU paper. A column of the same name in the source takes their place."
            )
        if settings.template == "chat" and (bare := [c for c in spoken if c not in self._instructions]):
            yield f"The instruction is in English for {', '.join(bare)}; set `instructions` for them."
        if settings.template == "harness" and settings.chosen_mode != "score":
            yield "The harness's prompt is sent as a chat message here, so the scores are not the harness's."
        if short := sum(len(self._examples(item)) < settings.shots for item in self.items):
            yield f"{short} of {len(self.items)} questions have fewer than {settings.shots} worked examples."
        if blank := sum(not all(map(str.strip, item["options"])) for item in self.items):
            yield f"{blank} of {len(self.items)} questions have an empty option."


def _accuracy(rows: Sequence[Row], subsets: Sequence[str | None]) -> float | None:
    scores = [row["score"] for row in rows if row["subset"] in subsets]
    return fmean(scores) if scores else None
