"""The study: does answer-only SFT, trace SFT or GRPO help a model read values that nobody states?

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
from cqgen.settings import Settings
from cqgen.store.storage import write_text

BASE = "base"
Section = dict[str, Any]
Training = api.SftSettings | api.GrpoSettings


class Arm(Settings):
    mode: Mode
    """How it is evaluated. The base model is evaluated in every arm's mode."""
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
    arms: dict[str, Arm] = Field(min_length=1)

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        if len({self.train, self.validation, self.test}) < 3:
            raise ValueError("train, validation and test must be three different sets")
        if BASE in self.arms:
            raise ValueError(f"the name {BASE!r} is kept for the untrained model")
        return self

    def trainings(self, name: str) -> list[Training]:
        arm = self.arms[name]
        if arm.sft is not None:
            shape, shared = api.SftSettings, {"data": self.train} | arm.sft
        else:
            shape, shared = api.GrpoSettings, {"stories": self.train} | (arm.grpo or {})
        return [shape.parse(shared | one | {"model": self.model}, f"arm {name}") for one in arm.candidates]

    def evaluate(self, stories: str, mode: Mode, adapter: Path | None, out: Path) -> dict[str, Any]:
        model = self.model.model_copy(update={"adapter": adapter})
        own = {"stories": stories, "model": model, "mode": mode, "controls": stories == self.test}
        return api.evaluate(api.EvalSettings.parse(self.modes.get(mode, {}) | own), out)["ad"]


def run_arm(study: Study, name: str, out: Path) -> tuple[dict[str, Any], str]:
    """The chosen candidate's test metrics, and a line on how it was chosen."""
    arm, adapters, scores = study.arms[name], [], []
    for number, settings in enumerate(study.trainings(name), 1):
        train = api.train_sft if isinstance(settings, api.SftSettings) else api.train_grpo
        adapters.append(train(settings, out / name / f"train-{number}"))
        found = study.evaluate(study.validation, arm.mode, adapters[-1], out / name / f"validation-{number}")
        scores.append(found["f1"]["value"])
    best = scores.index(max(scores))
    tried = [
        f"{', '.join(f'{key} {value}' for key, value in changes.items()) or 'as given'}: {score:.3f}"
        + (" (chosen)" if number == best else "")
        for number, (changes, score) in enumerate(zip(arm.candidates, scores, strict=True))
    ]
    return study.evaluate(study.test, arm.mode, adapters[best], out / name / "test"), "; ".join(tried)


def results(study: Study, out: Path) -> str:
    lines = [
        "| Arm | Mode | F1 | Gain over base | Twin accuracy | F1, no story | F1, wrong story | Readable |",
        "|---|---|---|---|---|---|---|--:|",
    ]
    notes = []
    for mode in _modes(study):
        base = out / BASE / mode
        lines.append(_row(BASE, mode, study.evaluate(study.test, mode, None, base), None))
        arms = {name: run_arm(study, name, out) for name, arm in study.arms.items() if arm.mode == mode}
        comparison = api.compare([base, *(out / name / "test" for name in arms)], out / f"compare-{mode}")
        for (name, (metrics, choice)), against in zip(arms.items(), comparison["against_first"], strict=True):
            lines.append(_row(name, mode, metrics, against["ad"]["f1"]["difference"]))
            notes.append(f"- **{name}.** Validation F1 for {choice}. {against['ad']['verdict']}")
    return "\n".join([*lines, "", *notes, ""])


def _modes(study: Study) -> list[Mode]:
    return list(dict.fromkeys(arm.mode for arm in study.arms.values()))


def _row(name: str, mode: str, metrics: dict[str, Any], gain: dict[str, float] | None) -> str:
    controls = [metrics["controls"].get(control, {}).get("f1") for control in ("no_story", "wrong_story")]
    cells = [
        "{value:.3f} [{low:.3f}, {high:.3f}]".format(**estimate) if estimate else ""
        for estimate in (metrics["f1"], gain, metrics["twin_accuracy"], *controls)
    ]
    readable = f"{metrics['status']['ok']} of {metrics['items']}"
    return f"| {' | '.join([name, f'`{mode}`', *cells, readable])} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("config", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--arm", help=f"run only this arm, or {BASE}; several may run side by side")
    given = parser.parse_args()
    study = Study.parse(read_mapping(given.config), str(given.config))
    for name in study.arms:
        study.trainings(name)
    if given.arm is None:
        write_text(given.out / "results.md", table := results(study, given.out))
        print(table, end="")
    elif given.arm == BASE:
        for mode in _modes(study):
            study.evaluate(study.test, mode, None, given.out / BASE / mode)
    elif given.arm in study.arms:
        run_arm(study, given.arm, given.out)
    else:
        parser.error(f"--arm is one of {', '.join([BASE, *study.arms])}")


if __name__ == "__main__":
    try:
        main()
    except api.CqgenError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
