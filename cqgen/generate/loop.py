"""Write, check, repair and check again, in waves over a chunk of pairs; then the same for their twins."""

from collections.abc import Sequence
from dataclasses import dataclass

from cqgen.domain.records import Story
from cqgen.generate.checks.findings import (
    Checker,
    Finding,
    finding_rows,
    labelled,
    reasons,
    required_checks,
    tally,
)
from cqgen.generate.plan import Plan
from cqgen.generate.settings import GenerateSettings
from cqgen.generate.writers.interface import Drafts, Revision, Writer
from cqgen.store.storage import Rows


@dataclass(frozen=True)
class _Checked:
    story: Story
    findings: list[Finding]


class Loop:
    def __init__(self, writer: Writer, checker: Checker, settings: GenerateSettings, history: Rows) -> None:
        self._writer = writer
        self._checker = checker
        self._settings = settings
        self._history = history
        self._required = required_checks(settings.require_recovered)

    def run(self, plans: Sequence[Plan]) -> dict[str, Story]:
        """Write and check the planned stories, and return those that could be written, by id."""
        owners = {key: plan for plan in plans for key in plan.planned}
        firsts = self._repaired(self._checked("write", 0, self._writer.write(plans)), owners)
        # A veiled story's twin is written with it.
        waiting = [plan for plan in plans if plan.twin_values and not plan.veil]
        revisions = [_twin(plan, firsts[plan.id]) for plan in waiting if plan.id in firsts]
        twins = self._repaired(self._checked("twin", 0, self._writer.revise("twin", 0, revisions)), owners)
        return self._voted(firsts | twins)

    def _checked(self, step: str, round_: int, drafts: Drafts) -> dict[str, _Checked]:
        # Sorted, since the order in which replies arrived must not decide a later batch.
        stories = [draft for _, draft in sorted(drafts.items()) if isinstance(draft, Story)]
        findings = self._checker.check(stories)[0]
        for key, draft in sorted(drafts.items()):
            if isinstance(draft, str):
                self._log(key, step, round_, failure=draft)
            else:
                self._log(
                    key,
                    step,
                    round_,
                    **draft.model_dump(include={"turns"}),
                    findings=finding_rows(draft, findings[key]),
                )
        return {story.id: _Checked(story, findings[story.id]) for story in stories}

    def _repaired(self, best: dict[str, _Checked], plans: dict[str, Plan]) -> dict[str, _Checked]:
        for round_ in range(1, self._settings.repairs + 1):
            revisions = [
                Revision(plans[key], checked.story, checked.findings, faults)
                for key, checked in best.items()
                if (faults := self._faults(checked))
            ]
            for key, checked in self._checked(
                "repair", round_, self._writer.revise("repair", round_, revisions)
            ).items():
                # A repair can break more than it mends.
                if self._passing(checked) >= self._passing(best[key]):
                    best[key] = checked
        return best

    def _voted(self, final: dict[str, _Checked]) -> dict[str, Story]:
        """The last check of a story's final text is its first vote."""
        stories = [checked.story for checked in final.values()]
        further = self._checker.check(stories, range(1, self._settings.votes))
        for vote, findings in enumerate(further, 1):
            for story in stories:
                self._log(story.id, "vote", vote, findings=finding_rows(story, findings[story.id]))
        decided = tally([{key: checked.findings for key, checked in final.items()}, *further])
        return {story.id: labelled(story, decided[story.id], self._required) for story in stories}

    def _faults(self, checked: _Checked) -> dict[int, list[str]]:
        found = enumerate(checked.findings)
        return {n: reasons(finding, self._required) for n, finding in found if finding.failed(self._required)}

    def _passing(self, checked: _Checked) -> int:
        return sum(finding.passes(self._required) for finding in checked.findings)

    def _log(self, story: str, step: str, round_: int, **details: object) -> None:
        self._history.append({"id": f"{story}/{step}/{round_}", "story": story, "step": step, **details})


def _twin(plan: Plan, first: _Checked) -> Revision:
    values = tuple(
        new.model_copy(update={"evidence": old.evidence})
        for new, old in zip(plan.twin_values, first.story.values, strict=True)
    )
    story = plan.story(first.story.turns, values, twin=True)
    return Revision(plan, story, first.findings, {index: [] for index in range(len(values))})
