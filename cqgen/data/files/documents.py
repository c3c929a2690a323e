"""Bytes to text, and text to JSON or YAML values, within stated limits."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

import chardet
import yaml

from cqgen.console import warn
from cqgen.errors import InputError

MIB = 2**20
MAX_FILE_BYTES = 512 * MIB
MAX_LINE_CHARS = 64 * MIB
MAX_YAML_CHARS = 16 * MIB
MAX_DEPTH = 50
MAX_ALIASED_VALUES = 1_000_000
HALF_CHARACTER = re.compile(r"[\ud800-\udfff]")
"""A lone surrogate, as left by cutting an emoji in two. It cannot be written to any file."""

_TOO_DEEP = f"lists and mappings nest more than {MAX_DEPTH} deep; flatten them"
_CUT_SHORT = "the file ends in the middle of its JSON; complete or remove this record"
_YAML_FIX = "indent with spaces, and put text with ': ', a backslash or a leading symbol in single quotes"
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*["}/]|\s*\[\s*[\["\]]')
_RECORD_START = re.compile(r"[^\s,\[\]]|\[\s*\[")


def read_bytes(path: Path) -> bytes:
    """Read a file or a pipe of at most `MAX_FILE_BYTES`."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except FileNotFoundError:
        raise InputError(f"{path}: no such file; check the path") from None
    except IsADirectoryError:
        raise InputError(f"{path} is a folder; name a file in it") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_FILE_BYTES // MIB} MiB; split it")
    return data


def decode(data: bytes, path: Path) -> str:
    """Return a file's bytes as text, with every line ending as `\\n`. `path` is for messages."""
    found = chardet.detect(data, encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=MAX_FILE_BYTES)
    encoding = found["encoding"] or "utf-8"
    try:
        if not encoding.lower().startswith(("utf", "ascii")):
            _refuse_damaged_utf8(data)
            warn(f"{path} is not UTF-8 and was read as {encoding}; if letters look wrong, save it as UTF-8")
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: this is not valid text; save the file as UTF-8") from None
    if "\0" in text:
        raise InputError(f"{path} is not a text file; save it as CSV, xlsx, JSON or YAML")
    text = text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")
    # Joining files leaves their byte-order marks at the starts of lines.
    text = text.lstrip("\ufeff").replace("\n\ufeff", "\n")
    if not text.strip():
        raise InputError(f"{path} is empty")
    if long := re.search(f"(?m)^.{{{MAX_LINE_CHARS + 1}}}", text):
        line = text.count("\n", 0, long.start()) + 1
        raise InputError(f"{path}, line {line}: longer than {MAX_LINE_CHARS:,} characters; split it")
    return text


def _refuse_damaged_utf8(data: bytes) -> None:
    """UTF-8 with a few bad bytes passes for a legacy encoding, in which every accent would be garbled."""
    lossy = data.decode("utf-8", "replace")
    if len(re.findall("[^\0-\x7f]", lossy)) >= 2 * lossy.count("\ufffd"):
        data.decode("utf-8")


def looks_like_json(text: str) -> bool:
    return bool(_JSON_START.match(text))


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r} is given twice; keep one")
    return mapping


def _depth(value: Any) -> int:
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)


# Data frames write a missing cell as NaN.
_JSON = json.JSONDecoder(
    object_pairs_hook=_unique_keys, parse_constant=lambda name: None if name == "NaN" else float(name)
)


def json_values(text: str, path: Path) -> Iterator[tuple[int, Any]]:
    """Yield each record of a JSONL file or of a JSON list, after the line that it starts on."""
    line, start, end = 1, 0, 0
    while record := _RECORD_START.search(text, end):
        line, start = line + text.count("\n", start, record.start()), record.start()
        try:
            value, end = _JSON.raw_decode(text, start)
            if _depth(value) > MAX_DEPTH:
                raise ValueError(_TOO_DEEP)
            if text.find("\\u", start, end) > 0:
                json.dumps(value, ensure_ascii=False).encode()
        except json.JSONDecodeError as error:
            if "\n" not in text[error.pos :].rstrip() and not text.rstrip().endswith(("}", "]")):
                raise InputError(f"{path}, line {line}: {_CUT_SHORT}") from None
            raise InputError(f"{path}, line {line}: correct this record's JSON ({error})") from None
        except UnicodeEncodeError:
            raise InputError(f"{path}, line {line}: a \\u escape is half a character; remove it") from None
        except RecursionError:
            raise InputError(f"{path}, line {line}: {_TOO_DEEP}") from None
        except ValueError as error:
            raise InputError(f"{path}, line {line}: {error}") from None
        yield line, value
    if text.lstrip().startswith("[") and "]" not in text[end:]:
        raise InputError(f"{path}, line {line}: {_CUT_SHORT}")


class _Loader(yaml.composer.Composer, yaml.CSafeLoader):
    """PyYAML's own rules read `no` as false, `1e-4` as text, `010` as 8 and `1:30` as 90. These do not."""

    yaml_implicit_resolvers: ClassVar[dict[str, Any]] = {}  # type: ignore[misc]

    def __init__(self, text: str) -> None:
        yaml.CSafeLoader.__init__(self, text)
        yaml.composer.Composer.__init__(self)
        self.lines: dict[int, int] = {}
        self.line = 1
        self._sizes: dict[yaml.Node, int] = {}
        self._keys: set[tuple[yaml.Node, str]] = set()
        self._written = self._aliased = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Check each node as it is read, before any alias or `<<` is expanded."""
        event: Any = self.peek_event()
        before = self._written + self._aliased
        self.line = event.start_mark.line + 1
        node: Any = super().compose_node(parent, index)
        if not isinstance(event, yaml.AliasEvent):
            self._written += 1
            self._sizes[node] = self._written + self._aliased - before
        elif node in self._sizes:
            self._aliased += self._sizes[node]
        else:
            raise ValueError(f"*{event.anchor} names no finished anchor; remove it")
        if self._aliased > MAX_ALIASED_VALUES:
            raise ValueError(f"aliases expand to more than {MAX_ALIASED_VALUES:,} values; use fewer")
        if isinstance(parent, yaml.MappingNode) and index is None and isinstance(node, yaml.ScalarNode):
            if (parent, node.value) in self._keys:
                raise ValueError(f"the key {node.value!r} is given twice; keep one")
            self._keys.add((parent, node.value))
        return node

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        self.line = node.start_mark.line + 1
        value = super().construct_object(node, deep)
        if isinstance(value, dict):
            self.lines[id(value)] = self.line
        return value


for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]*(_[0-9]{3})*)",
    "float": r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)


def yaml_documents(text: str, path: Path) -> tuple[list[Any], dict[int, int]]:
    """Parse YAML. Returns the documents that are not empty, and the line of each mapping by its `id`."""
    if len(text) > MAX_YAML_CHARS:
        raise InputError(f"{path}: YAML is limited to {MAX_YAML_CHARS:,} characters; save it as JSONL")
    loader = _Loader(text)
    documents = []
    try:
        while loader.check_data():
            documents.append(loader.get_data())
        if max(map(_depth, documents), default=0) > MAX_DEPTH:
            raise ValueError(_TOO_DEEP)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else loader.line
        # The parser has a limit of its own on nesting, which it may meet first.
        too_deep = "nesting depth" in str(error.problem)
        fault = _TOO_DEEP if too_deep else f"not valid YAML ({error.problem}); {_YAML_FIX}"
        raise InputError(f"{path}, line {line}: {fault}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, max(text.find(chr(error.character)), 0)) + 1
        raise InputError(f"{path}, line {line}: remove the control character {error.character:#x}") from None
    except RecursionError:
        raise InputError(f"{path}, line {loader.line}: {_TOO_DEEP}") from None
    except (ValueError, LookupError, AttributeError) as error:
        raise InputError(f"{path}, line {loader.line}: {error}") from None
    return [document for document in documents if document is not None], loader.lines
