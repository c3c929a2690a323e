"""The shape of the source tree: small folders, and private names of libraries kept in known places."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "cqgen"


def test_at_most_five_modules_lie_loose_in_the_package():
    loose = [path.name for path in PACKAGE.glob("*.py") if not path.name.startswith("__")]
    assert 0 < len(loose) <= 5, loose


def test_no_folder_of_code_or_tests_has_more_than_18_files():
    folders = {
        path.parent for top in ("cqgen", "tests", "eval", "train") for path in (ROOT / top).rglob("*.py")
    }
    # Prompt templates are no code. They lie in one folder, since a user replaces one by its bare name.
    sizes = {
        folder: sum(path.is_file() and path.suffix != ".jinja" for path in folder.glob("[!.]*"))
        for folder in folders
    }
    assert {PACKAGE, ROOT / "tests"} < sizes.keys()
    assert {folder: size for folder, size in sizes.items() if size > 18} == {}


def private_names(source):
    """The private names that a module uses and does not define, and those of vLLM's engine."""
    nodes = list(ast.walk(ast.parse(source)))
    own = {getattr(node, "name", None) for node in nodes if not isinstance(node, ast.alias)}
    own |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    for node in nodes:
        match node:
            case ast.Attribute(value=ast.Name(id="self" | "cls" | "os")):
                continue
            case ast.Attribute(attr=name) | ast.alias(name=name) | ast.ImportFrom(module=str(name)):
                pass
            case ast.Constant(value=str(name)) if re.fullmatch(r"[a-z]\w*(\.\w+)+", name):
                pass
            case _:
                continue
        # A named tuple's `_replace` is public.
        if name not in {*own, "_replace"} and re.search(
            r"(^|\.)_[a-z]|llm_engine|^vllm\.(v1|distributed)", name
        ):
            yield name


def test_private_names_of_libraries_are_used_only_in_the_private_modules():
    found = {
        path.relative_to(PACKAGE).as_posix(): names
        for path in PACKAGE.rglob("*.py")
        if (names := list(private_names(path.read_text())))
    }
    assert {
        "models/private/ray.py",
        "models/private/vllm.py",
        "models/private/transformers.py",
    } <= found.keys()
    assert {path: names for path, names in found.items() if "private" not in path} == {}
