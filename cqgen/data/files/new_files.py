"""Output that people go on to edit, and that is therefore never written over."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from cqgen.errors import InputError
from cqgen.store.hashing import file_digest
from cqgen.store.storage import write_bytes


@contextmanager
def new_files(out: Path) -> Iterator[Path]:
    """Yield a path at which to make a file or folder, which is then copied to `out`.

    `out` may hold only what would be written there anyway, so an interrupted command can be repeated.
    """
    with TemporaryDirectory() as scratch:
        made = Path(scratch) / "made"
        yield made
        if out.exists() and out.is_dir() != made.is_dir():
            found, wanted = ("folder", "file name") if out.is_dir() else ("file", "folder")
            raise InputError(f"{out} is a {found}. Give --out a {wanted}.")
        if blocker := next((parent for parent in out.parents if parent.is_file()), None):
            raise InputError(
                f"{blocker} is a file, so nothing can be written under it. Choose another --out."
            )
        sources = {out / path.relative_to(made): path for path in _files(made)}
        for path in _files(out):
            if path not in sources or not path.is_file() or file_digest(path) != file_digest(sources[path]):
                raise InputError(f"{path} is already there, and is left as it is. Choose a new --out.")
        for target, source in sources.items():
            if not target.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                write_bytes(target, [source.read_bytes()])


def _files(root: Path) -> Iterator[Path]:
    for path in root.rglob("*") if root.is_dir() else [root]:
        left_over = path != root and (path.name == ".DS_Store" or path.match(".*.partial"))
        if (path.is_symlink() or path.exists()) and not path.is_dir() and not left_over:
            yield path
