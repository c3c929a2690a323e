"""A methods paragraph, from a run's files alone. It leaves out what they do not record."""

from cqgen.report.document import Section
from cqgen.report.publish import evaluation_methods, stage_methods
from cqgen.store.runs import read_manifest
from cqgen.store.storage import read_json


def methods(section: Section) -> str:
    """Return the paragraph of one section of a report. It is empty for a run with no results of its own."""
    manifest = read_manifest(section.folder)
    path = section.folder / ("comparison.json" if section.kind == "compare" else "metrics.json")
    if not (path.is_file() and manifest.config):
        return ""
    results = read_json(path)
    if section.kind == "compare":
        sentences = evaluation_methods.of_comparison(results)
    elif section.kind == "eval":
        sentences = evaluation_methods.of_evaluation(manifest.model_dump() | {"metrics": results})
    else:
        sentences = stage_methods.of_stage(section.folder, manifest, results[section.kind])
    version = manifest.versions.get("cqgen")
    return " ".join([*sentences, *([f"These results are from cqgen {version}."] if version else [])])
