"""Which page a run folder gets."""

from pathlib import Path

from cqgen.report.render.grid import write_grid
from cqgen.report.render.html import write_report
from cqgen.store.runs import read_manifest


def write_page(folder: Path) -> Path:
    """Write `folder/report.html` for a run of any kind, and return its path."""
    return write_grid(folder) if read_manifest(folder).kind == "infer" else write_report(folder)
