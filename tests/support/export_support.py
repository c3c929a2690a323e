"""Stories that would upset a template or a source file, and `cqgen export` in this process."""

from eval_support import THREE, story, twins

from cqgen.cli import app

AWKWARD = "{{ 7 * 7 }} {% raw %} {prompt} ''' \"\"\" \\N \u2028 !function os.exit 茶"


def stories(pairs=2):
    values = [(f"Is {AWKWARD} so?", THREE, THREE[0]), ("Tea is owed.", THREE, THREE[2])]
    return [*twins(pairs), story("odd {{ id }}", values)]


def export(source, form, out, *flags):
    """Export to another place and move the result to `out`, as no export may depend on where it lies."""
    first = out.parent / "before moving" / out.name
    app(["export", str(source), "--format", form, "--out", str(first), *flags], standalone_mode=False)
    return first.rename(out)
