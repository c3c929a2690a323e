"""The study: do SFT and GRPO help a model read values that nobody states?

    python eval/study.py eval/studies/cpu.yaml --out runs/study

Each arm trains its candidate settings and keeps the one with the best AD F1 on validation. Only that one
meets the test set. The same command resumes. The results are printed and written to results.md.
"""

import argparse
import sys
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from cqgen import api
from cqgen.data.files.tables import read_mapping
from cqgen.domain.records import FORMAT, Format, Mode
from cqgen.report.document import score, text_of
from cqgen.settings import Settings
from cqgen.store.storage import write_text

BASE = "base"
_COLUMNS = (
    "Arm",
    "Mode",
    "F1",
    "Gain over base",
    "Twin accuracy",
    "Side accuracy",
    "No story",
    "Wrong story",
    "Readable",
)
Section = dict[str, Any]
Training = api.SftSettings | api.GrpoSettings


class Arm(Settings):
    mode: Mode
    """How it is evaluated. The base model is evaluated in every arm's mode."""
    after: str | None = None
    """An earlier arm, whose chosen adapter this one goes on from."""
    tests: tuple[str, ...] | None = None
    """The study's tests that it takes. Default: all."""
    sft: Section | None = None
    grpo: Section | None = None
    candidates: tuple[Section, ...] = Field(({},), min_length=1)
    """Changes to the trainer's settings. A tie goes to the earlier one."""

    @model_validator(mode="after")
    def _one_trainer(self) -> Self:
        if (self.sft is None) == (self.grpo is None):
            raise ValueError("give an arm either sft or grpo")
        return self


class Study(Settings):
    format: Format = FORMAT
    model: api.ModelSpec
    train: str
    validation: str
    test: str
    modes: dict[Mode, Section] = Field(default_factory=dict)
    """Further settings of `cqgen eval`, for each mode."""
    tests: dict[str, Section] = Field(default_factory=lambda: {"test": {}}, min_length=1)
    """Ways to ask the test set, each with its settings of `cqgen eval`. Validation is asked as the first."""
    arms: dict[str, Arm] = Field(min_length=1)

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        if len({self.train, self.validation, self.test}) < 3:
            raise ValueError("train, validation and test must be three different sets")
        if BASE in self.arms:
            raise ValueError(f"the name {BASE!r} is kept for the untrained model")
        for place, (name, arm) in enumerate(self.arms.items()):
            if arm.after and arm.after not in list(self.arms)[:place]:
                raise ValueError(f"arm {name} is after {arm.after!r}, which is no earlier arm")
            if unknown := set(arm.tests or ()) - set(self.tests):
                raise ValueError(f"arm {name} takes the test {min(unknown)!r}, which is not under `tests`")
        return self

    def trainings(self, name: str, start: Path | None = None) -> list[Training]:
        arm = self.arms[name]
        if arm.sft is not None:
            shape, shared = api.SftSettings, {"data": self.train} | arm.sft
        else:
            shape, shared = api.GrpoSettings, {"stories": self.train} | (arm.grpo or {})
        model = self.model.model_copy(update={"adapter": start})
        return [shape.parse(shared | one | {"model": model}, f"arm {name}") for one in arm.candidates]

    def takers(self, test: str, mode: Mode) -> list[str]:
        arms = self.arms.items()
        return [name for name, arm in arms if arm.mode == mode and (arm.tests is None or test in arm.tests)]

    def evaluate(self, test: str | None, mode: Mode, adapter: Path | None, out: Path) -> dict[str, Any]:
        """The AD metrics on one of `tests`, or for None on validation."""
        way = self.tests[test or next(iter(self.tests))]
        own = (
            {"stories": self.test} if test else {"stories": self.validation, "controls": False, "limit": None}
        )
        model = {"model": self.model.model_copy(update={"adapter": adapter}), "mode": mode}
        settings = {"controls": True} | self.modes.get(mode, {}) | way | own | model
        return api.evaluate(api.EvalSettings.parse(settings), out)["ad"]


def choose(study: Study, name: str, out: Path) -> tuple[Path, str]:
    """Train an arm's candidates. Returns the best one's adapter, and a line on how it was chosen."""
    arm, adapters, scores = study.arms[name], [], []
    start = choose(study, arm.after, out)[0] if arm.after else None
    for number, settings in enumerate(study.trainings(name, start), 1):
        folder = out / name / f"train-{number}"
        if isinstance(settings, api.SftSettings):
            adapters.append(api.train_sft(settings, folder))
        else:
            adapters.append(api.train_grpo(settings, folder))
        if len(arm.candidates) == 1:
            return adapters[0], ""
        found = study.evaluate(None, arm.mode, adapters[-1], out / name / f"validation-{number}")
        scores.append(found["f1"]["value"])
    best = scores.index(max(scores))
    tried = [
        f"{', '.join(f'{key} {value}' for key, value in changes.items()) or 'as given'}: {f1:.3f}"
        + (" (chosen)" if number == best else "")
        for number, (changes, f1) in enumerate(zip(arm.candidates, scores, strict=True))
    ]
    return adapters[best], f"- **{name}.** Validation F1 for {'; '.join(tried)}."


def results(study: Study, out: Path) -> str:
    """Train and test every arm, and return the tables as Markdown."""
    chosen = {name: choose(study, name, out) for name in study.arms}
    lines = []
    for test in study.tests:
        lines += [f"## {test}", "", f"| {' | '.join(_COLUMNS)} |", "|---" * len(_COLUMNS) + "|"]
        for mode in dict.fromkeys(arm.mode for arm in study.arms.values()):
            if not (names := study.takers(test, mode)):
                continue
            runs = [out / BASE / f"{test}-{mode}", *(out / name / test for name in names)]
            adapters = [None, *(chosen[name][0] for name in names)]
            metrics = [study.evaluate(test, mode, *both) for both in zip(adapters, runs, strict=True)]
            against = api.compare(runs, out / f"compare-{test}-{mode}")["against_first"]
            gains = [None, *(one["ad"]["f1"]["difference"] for one in against)]
            lines.append(_row("chance", mode, metrics[0]["controls"]["chance"], None))
            lines += map(_row, [BASE, *names], [mode] * len(runs), metrics, gains)
        lines.append("")
    return "\n".join([*lines, *(choice for _, choice in chosen.values() if choice), ""])


def _row(name: str, mode: str, metrics: dict[str, Any], gain: dict[str, float] | None) -> str:
    controls = [metrics.get("controls", {}).get(c, {}).get("f1") for c in ("no_story", "wrong_story")]
    estimates = (metrics["f1"], gain, metrics["twin_accuracy"], metrics["side_accuracy"], *controls)
    cells = [text_of(score(estimate)) if estimate else "" for estimate in estimates]
    readable = f"{metrics['status']['ok']} of {metrics['items']}" if "status" in metrics else ""
    return f"| {' | '.join([name, f'`{mode}`', *cells, readable])} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("config", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--arm", help="only train this arm; several may run side by side")
    given = parser.parse_args()
    study = Study.parse(read_mapping(given.config), str(given.config))
    for name in study.arms:
        study.trainings(name)
    if given.arm is None:
        write_text(given.out / "results.md", table := results(study, given.out))
        print(table, end="")
    elif given.arm in study.arms:
        choose(study, given.arm, given.out)
    else:
        parser.error(f"--arm is one of {', '.join(study.arms)}")


if __name__ == "__main__":
    try:
        main()
    except api.CqgenError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
