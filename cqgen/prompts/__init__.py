"""Prompt templates. A file of the same name in a user's folder replaces the built-in one."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined, TemplateError
from jinja2.sandbox import SandboxedEnvironment

from cqgen.errors import InputError
from cqgen.store.hashing import digest

BUILT_IN = Path(__file__).parent


class Prompts:
    def __init__(self, overrides: Path | None = None) -> None:
        if overrides is not None:
            _check_overrides(overrides)
        self._loader = FileSystemLoader([overrides, BUILT_IN] if overrides else BUILT_IN)
        # The sandbox makes rendering several times slower, and only a user's templates need it.
        self._environment = (SandboxedEnvironment if overrides else Environment)(
            loader=self._loader,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )

    def render(self, name: str, /, **fields: Any) -> str:
        """Fill `name.jinja`. Fields are inserted as text and never evaluated."""
        try:
            return self._environment.get_template(f"{name}.jinja").render(fields).strip()
        except TemplateError as error:
            raise InputError(f"prompt {name}.jinja: {error}. Its fields are: {', '.join(fields)}.") from error

    def fingerprint(self, *prefixes: str) -> str:
        """A hash of the templates whose names start with any of `prefixes`."""
        names = [n for n in self._loader.list_templates() if n.endswith(".jinja") and n.startswith(prefixes)]
        return digest({name: self._loader.get_source(self._environment, name)[0] for name in names})


def _check_overrides(folder: Path) -> None:
    found = {path.name for path in folder.glob("*.jinja")}
    if not found:
        raise InputError(f"{folder} holds no .jinja file. Copy the prompts to change from {BUILT_IN}.")
    known = {path.name for path in BUILT_IN.glob("*.jinja")}
    if unknown := sorted(found - known):
        raise InputError(f"{folder / unknown[0]} replaces no prompt. The names: {', '.join(sorted(known))}.")
