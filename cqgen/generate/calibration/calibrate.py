"""`cqgen calibrate`: how many planted defects a checker catches, and how many sound values it fails."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cqgen.data import stories as story_files
from cqgen.domain.records import Story
from cqgen.errors import CqgenError, InputError
from cqgen.generate.calibration import calibrations
from cqgen.generate.calibration.defects import CAUGHT_BY, Site, planted, sites
from cqgen.generate.checks.checkers import open_checker, require_language, trained_on
from cqgen.generate.checks.findings import CHECKS, Finding, Findings, finding_rows, tally
from cqgen.generate.settings import CalibrateSettings
from cqgen.generate.shapes import Strict
from cqgen.models import Request, open_model, user
from cqgen.models.json_replies import schema_of
from cqgen.prompts import Prompts
from cqgen.report.render.html import write_report
from cqgen.stats import intervals
from cqgen.store.hashing import digest
from cqgen.store.runs import Run, open_run
from cqgen.store.storage import Row, read_rows, write_json, write_rows

OUTRIGHT = Path(story_files.__file__).with_name("starter") / "outright.jsonl"
"""Model-written lines that state the starter's values, so that calibrating on it needs no writer."""


class Outright(Strict):
    line: str


def calibrate(settings: CalibrateSettings, out: Path) -> dict[str, Any]:
    """Check planted and sound stories into `out`, and return the content of its metrics.json."""
    prompts = Prompts(settings.prompts)
    stories = story_files.load_together(settings.stories)
    require_language(settings, {story.language for story in stories})
    if known := trained_on(settings, (value.statement for story in stories for value in story.values)):
        raise InputError(
            f"the checker was trained on {len(known)} of these stories' statements, such as {known[0]!r}, so "
            "its rates would flatter. Calibrate on others, such as starter:calibration."
        )
    chosen = sites(stories, settings.defects, settings.seed)
    if lacking := [kind for kind in CAUGHT_BY if all(site.kind != kind for site in chosen)]:
        raise InputError(
            f"no {lacking[0]} value can be planted in {', '.join(settings.stories)}. Calibration needs twins "
            "whose shared attitudes have evidence turns, as `cqgen generate` writes them."
        )
    inputs = {"stories": digest(stories), "prompts": prompts.fingerprint("check_", "calibrate_")}
    with open_run(out, "calibrate", settings, inputs) as run:
        lines = _outright_lines([site for site in chosen if site.kind == "explicit"], settings, prompts, run)
        chosen = [site for site in chosen if site.kind != "explicit" or site.id in lines]
        sound = list({site.story.id: site.story for site in chosen}.values())
        cases = [*(planted(site, lines.get(site.id)) for site in chosen), *sound]
        with open_checker(settings, run, prompts) as checker:
            # In a fixed shuffle, so that a reader of a batch file cannot tell a case's kind by its place.
            order = sorted(cases, key=lambda case: digest(case.id))
            findings = tally(checker.check(order, range(settings.votes)))
        write_rows(
            out / "cases.jsonl",
            (
                c.model_dump(include={"id", "turns"}) | {"findings": finding_rows(c, findings[c.id])}
                for c in cases
            ),
        )
        result: dict[str, Any] = {
            "checker": settings.checker.name,
            "key": calibrations.key(run, prompts),
            "votes": settings.votes,
        }
        result |= rates(chosen, sound, findings) | blind_rates(chosen, sound, findings)
        if result["balanced_accuracy"] is None:
            raise CqgenError(
                f"{settings.checker.name} gave too few usable verdicts; {out / 'cases.jsonl'} says "
                "why. If its replies were cut off, set checker.thinking_tokens, with a new --out."
            )
        calibrations.remember(run, prompts, result)
        write_json(out / "metrics.json", {"calibrate": result})
    write_report(out)
    return {"calibrate": result}


def rates(chosen: Sequence[Site], sound: Sequence[Story], findings: Findings) -> dict[str, Any]:
    """Compute the catch and false-alarm rates of the three checks that are told the label.

    A defect is caught by its own check alone. A sound value raises a false alarm by failing any.
    """
    defects = [
        (site.kind, site.story.cluster, getattr(findings[site.id][site.index], CAUGHT_BY[site.kind]))
        for site in chosen
    ]
    values = [
        (story.cluster, [getattr(finding, check) for check in CAUGHT_BY.values()])
        for story in sound
        for finding in findings[story.id]
    ]
    caught: list[Row] = [
        {"cluster": cluster, "kind": kind, "hit": not passed}
        for kind, cluster, passed in defects
        if passed is not None
    ]
    judged = [(cluster, passes) for cluster, passes in values if None not in passes]
    cleared: list[Row] = [
        {"cluster": cluster, "kind": "sound", "hit": passed}
        for cluster, passes in judged
        for passed in passes
    ]
    # Every verdict of the three checks is one case, so a checker that guesses scores 0.5.
    balanced = intervals.Metric(
        lambda rows: ((r["cluster"], r["kind"] == "sound", r["hit"], 1) for r in rows)
    )
    return {
        "catch": {kind: _rate([row for row in caught if row["kind"] == kind]) for kind in CAUGHT_BY}
        | {"all": _rate(caught)},
        "false_alarm": _rate([{"cluster": cluster, "hit": not all(passes)} for cluster, passes in judged]),
        "false_alarm_by_check": {
            check: _rate([{"cluster": cluster, "hit": not passes[n]} for cluster, passes in judged])
            for n, check in enumerate(CAUGHT_BY.values())
        },
        "balanced_accuracy": intervals.estimate(balanced, caught + cleared) if caught and cleared else None,
        "no_verdict": len(defects) - len(caught) + len(values) - len(judged),
    }


def blind_rates(chosen: Sequence[Site], sound: Sequence[Story], findings: Findings) -> dict[str, Any]:
    """Compute the rates of the blind reading alone, and of all four checks together."""
    defects = [(site.story.cluster, findings[site.id][site.index]) for site in chosen]
    missing = [case for site, case in zip(chosen, defects, strict=True) if site.kind == "missing"]
    values = [(story.cluster, finding) for story in sound for finding in findings[story.id]]
    # The reading is not told the label, so that of a sound story also shows whether the twin's would pass.
    wrong = {
        (site.story.id, site.index): {
            "cluster": site.story.cluster,
            "hit": read.read_as != site.twin_value.attitude,
        }
        for site in chosen
        if site.twin_value.attitude != site.value.attitude
        and (read := findings[site.story.id][site.index]).recovered is not None
    }

    def failing(cases: Sequence[tuple[str, Finding]], checks: Sequence[str]) -> dict[str, Any] | None:
        return _rate(
            [
                {"cluster": cluster, "hit": not finding.passes(checks)}
                for cluster, finding in cases
                if all(getattr(finding, check) is not None for check in checks)
            ]
        )

    return {
        "blind": {
            "catch": {"missing": failing(missing, ["recovered"]), "mislabelled": _rate([*wrong.values()])},
            "false_alarm": failing(values, ["recovered"]),
            "no_verdict": sum(finding.recovered is None for _, finding in defects + values),
        },
        "with_blind": {"catch": {"all": failing(defects, CHECKS)}, "false_alarm": failing(values, CHECKS)},
    }


def _rate(rows: Sequence[Row]) -> dict[str, Any] | None:
    found = intervals.estimate(intervals.average("hit"), rows)
    return {**found, "n": len(rows)} if found else None


def _outright_lines(
    chosen: Sequence[Site], settings: CalibrateSettings, prompts: Prompts, run: Run
) -> dict[str, str]:
    """By site, a line that states its value in other words: the statement itself would be too easy."""
    if not settings.writer:
        shipped = {(row["statement"], row["attitude"], "en"): row["line"] for row in read_rows(OUTRIGHT)}
        keys = {site.id: (site.value.statement, site.value.attitude, site.story.language) for site in chosen}
        if any(key not in shipped for key in keys.values()):
            raise InputError("calibrating on stories other than the starter's needs --writer MODEL.")
        return {site: shipped[key] for site, key in keys.items()}
    requests = [outright_request(site, prompts) for site in chosen]
    with open_model(settings.writer, run, "writer", settings.seed) as writer:
        answers = writer.ask(requests, lambda _, data: Outright.model_validate(data).line.strip())
        return {request.id: line for request, line, _ in answers if line}


def outright_request(site: Site, prompts: Prompts) -> Request:
    prompt = prompts.render("calibrate_outright", value=site.value, language=site.story.language)
    return Request(site.id, "outright", user(prompt), 200, 0.7, schema=schema_of(Outright))
