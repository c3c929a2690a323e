"""Bytes to text, and text to JSON or YAML values, within stated limits."""

import json
import re
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import Any, ClassVar

import yaml

from cqgen.console import warn
from cqgen.errors import InputError

MIB = 2**20
MAX_FILE_BYTES = 512 * MIB
MAX_LINE_CHARS = 64 * MIB
MAX_YAML_CHARS = 16 * MIB
MAX_DEPTH = 50
MAX_ALIASED_VALUES = 1_000_000

_TOO_DEEP = f"lists and mappings nest more than {MAX_DEPTH} deep; flatten them"
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*["}/]|\s*\[\s*[\["\]]')
_ESCAPED_HALF = re.compile(r"\\u[dD][89a-fA-F]")
HALF_CHARACTER = re.compile(r"[\ud800-\udfff]")
"""A lone surrogate, as left by cutting an emoji in two. It cannot be written to any file."""
_SPACE = re.compile(r"\s*")


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            # A pipe or device reports no size, so the read is bounded too.
            if path.stat().st_size <= MAX_FILE_BYTES:
                data = file.read(MAX_FILE_BYTES + 1)
                if len(data) <= MAX_FILE_BYTES:
                    return data
    except FileNotFoundError:
        raise InputError(f"{path}: no such file; check the path") from None
    except IsADirectoryError:
        raise InputError(f"{path} is a folder; name a file in it") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    raise InputError(f"{path} is larger than the limit of {MAX_FILE_BYTES // MIB} MiB; split it")


def decode(data: bytes, path: Path) -> str:
    """The file's text, with every line ending as `\\n`."""
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        text = _decode_legacy(data, path, error)
    if "\0" in text:
        raise InputError(f"{path} is not a text file; save it as CSV, xlsx, JSON or YAML")
    text = text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")
    # Joining files leaves their byte-order marks at the starts of lines.
    text = text.lstrip("\ufeff").replace("\n\ufeff", "\n")
    if not text.strip():
        raise InputError(f"{path} is empty")
    if len(text) > MAX_LINE_CHARS:
        for line, content in enumerate(text.split("\n"), 1):
            if len(content) > MAX_LINE_CHARS:
                raise InputError(f"{path}, line {line}: longer than {MAX_LINE_CHARS:,} characters; split it")
    return text


def _decode_legacy(data: bytes, path: Path, error: UnicodeDecodeError) -> str:
    from charset_normalizer import from_bytes

    # Damaged Unicode would pass for a legacy encoding, with every accent garbled.
    lossy = data.decode("utf-8", "replace")
    damaged = error.encoding != "utf-8" or len(re.findall("[^\0-\x7f]", lossy)) >= 2 * lossy.count("\ufffd")
    matches = [] if damaged else list(from_bytes(data))
    if not matches:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: the bytes here are not valid text; save the file as UTF-8")
    # A few accents cannot tell the Latin code pages apart, and Excel's is by far the commonest.
    encoding = next(("cp1252" for m in matches if "cp1252" in m.could_be_from_charset), matches[0].encoding)
    warn(f"{path} is not UTF-8 and was read as {encoding}; if letters look wrong, save it as UTF-8")
    return data.decode(encoding)


def looks_like_json(text: str) -> bool:
    return bool(_JSON_START.match(text))


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"the key {key!r} is given twice; keep one")
        mapping[key] = value
    return mapping


# Data frames write a missing cell as NaN.
_JSON = json.JSONDecoder(
    object_pairs_hook=_unique_keys, parse_constant=lambda name: None if name == "NaN" else float(name)
)


def _too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        nests = [item for item in level if isinstance(item, dict | list)]
        if not nests:
            return False
        level = [item for nest in nests for item in (nest.values() if isinstance(nest, dict) else nest)]
    return True


def json_values(text: str, path: Path) -> Iterator[tuple[int, Any]]:
    """Each value of a JSONL file, or each item of a JSON list, with the line that it starts on."""

    def skip_space(at: int) -> int:
        return _SPACE.match(text, at).end()  # type: ignore[union-attr]

    at, counted, line, in_list = skip_space(0), 0, 1, False
    while at < len(text) or in_list:
        line, counted = line + text.count("\n", counted, at), at
        if text.startswith("]" if in_list else "[", at):
            at, in_list = skip_space(at + 1), not in_list
            continue
        try:
            value, end = _JSON.raw_decode(text, at)
        except json.JSONDecodeError as error:
            raise InputError(f"{path}, {_json_fault(error, line)}") from None
        except RecursionError:
            raise InputError(f"{path}, line {line}: {_TOO_DEEP}") from None
        except ValueError as error:
            raise InputError(f"{path}, in the record from line {line}: {error}") from None
        if _too_deep(value):
            raise InputError(f"{path}, line {line}: {_TOO_DEEP}")
        if _ESCAPED_HALF.search(text, at, end) and HALF_CHARACTER.search(
            json.dumps(value, ensure_ascii=False)
        ):
            raise InputError(f"{path}, line {line}: an escape such as \\ud83d is half a character; remove it")
        yield line, value
        at = skip_space(end)
        if text.startswith(",", at):
            at = skip_space(at + 1)


def _json_fault(error: json.JSONDecodeError, first_line: int) -> str:
    rest = error.doc[error.pos :].strip()
    if not rest or (error.msg.startswith("Unterminated") and "\n" not in rest):
        return f"line {first_line}: the file ends in the middle of its JSON; complete or remove this record"
    start = f" of the record from line {first_line}" if error.lineno != first_line else ""
    cause = error.msg.removesuffix(" at").removesuffix(" starting")
    return f"line {error.lineno}, column {error.colno}: correct the JSON{start} ({cause})"


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """PyYAML's own rules read `no` as false, `1e-4` as text, `010` as 8 and `1:30` as 90. These do not."""

    yaml_implicit_resolvers: ClassVar[dict[str, Any]] = {}

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.lines: dict[int, int] = {}
        self._checked: set[yaml.MappingNode] = set()

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        # Only before the first flattening can a repeated key be told from one that overrides a `<<`.
        if node not in self._checked:
            self._checked.add(node)
            seen = set()
            for key, _ in node.value:
                if isinstance(key.value, Hashable):
                    if key.value in seen:
                        problem = f"the key {key.value!r} is given twice; keep one"
                        raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                    seen.add(key.value)
        super().flatten_mapping(node)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        value = super().construct_object(node, deep)
        if isinstance(value, dict):
            self.lines[id(value)] = node.start_mark.line + 1
        return value


for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]*(_[0-9]{3})*)",
    "float": r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)


def _check_yaml_limits(text: str) -> None:
    """Walks the events, so that nothing is built or expanded before it is known to be small."""
    anchors: dict[str | None, tuple[int, int]] = {}
    open_nodes: list[list[Any]] = [[None, 0, 0]]  # anchor, values within, height
    aliased = 0
    for event in yaml.parse(text, _Loader):
        problem, anchor, size, height = None, None, 0, 0
        if isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append([event.anchor, 1, 0])
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, size, height = open_nodes.pop()
            height += 1
        elif isinstance(event, yaml.ScalarEvent):
            anchor, size = event.anchor, 1
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                problem = f"*{event.anchor} names no finished anchor; put text that starts with * in quotes"
            size, height = anchors.get(event.anchor, (0, 0))
            aliased += size
        if anchor:
            anchors[anchor] = size, height
        open_nodes[-1][1] += size
        open_nodes[-1][2] = max(open_nodes[-1][2], height)
        if len(open_nodes) - 1 + height > MAX_DEPTH:
            problem = _TOO_DEEP
        if aliased > MAX_ALIASED_VALUES:
            problem = f"aliases expand to more than {MAX_ALIASED_VALUES:,} values; use fewer"
        if problem:
            mark: Any = event.start_mark
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=mark)


def yaml_documents(text: str, path: Path) -> tuple[list[Any], dict[int, int]]:
    """The documents that are not empty, and the line of each mapping in them by its `id`."""
    if len(text) > MAX_YAML_CHARS:
        raise InputError(f"{path}: YAML is limited to {MAX_YAML_CHARS:,} characters; save it as JSONL")
    try:
        _check_yaml_limits(text)
        loader = _Loader(text)
        documents = []
        while loader.check_data():
            documents.append(loader.get_data())
    except yaml.MarkedYAMLError as error:
        raise InputError(f"{path}, {_yaml_fault(error, text)}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, max(text.find(chr(error.character)), 0)) + 1
        raise InputError(f"{path}, line {line}: remove the control character {error.character:#x}") from None
    except (ValueError, LookupError, AttributeError) as error:
        raise InputError(f"{path}: a value does not fit its YAML type ({error}); put it in quotes") from None
    return [document for document in documents if document is not None], loader.lines


def _yaml_fault(error: yaml.MarkedYAMLError, text: str) -> str:
    line = error.problem_mark.line if error.problem_mark else 0
    if type(error) is yaml.MarkedYAMLError:
        return f"line {line + 1}: {error.problem}"
    if "nesting depth" in str(error.problem):  # The parser has a limit of its own, which it may meet first.
        return f"line {line + 1}: {_TOO_DEEP}"
    content = "".join(text.split("\n")[line : line + 1])
    fix = "check the indentation, and put text that holds ': ' or starts with a symbol in quotes"
    if re.match(r" *\t", content):
        fix = "indent with spaces, not tabs"
    elif "escape" in str(error.problem) or "hexdecimal" in str(error.problem):
        fix = "put text that holds a backslash in single quotes"
    return f"line {line + 1}: not valid YAML ({error.problem}); {fix}"
