"""The shape of the source tree: small folders, and private names of libraries kept in known places."""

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
