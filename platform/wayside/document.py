"""Settings as users write them, in YAML and as `key=value`. Each value keeps its place, so that errors can name it."""

import inspect
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar, get_args

import numpy as np
import yaml
from pydantic import BaseModel, ValidationError

from wayside_envs.errors import InputError
from wayside_envs.registry import suggest
from wayside_envs.settings import DOTTED, Dotted

MAX_BYTES = 1_000_000
MAX_VALUES = 100_000
MAX_DEPTH = 32
REQUIRED = "???"
"""Stands for a value that the user has to give."""

Key = tuple[str | int, ...]
"""The way to a value, such as `("curriculum", "stages", 0)`."""


class _Loader(yaml.SafeLoader):
    """Plain values as people mean them: `3e-4` is a number, `010` is ten, and `no` and `1:30` are text."""

    yaml_implicit_resolvers: ClassVar[dict] = {}  # type: ignore[misc]


class _Dumper(yaml.SafeDumper):
    """Also quotes the text that only `_Loader` would take for a number, such as `08` and `1e3`."""


_TAG = "tag:yaml.org,2002:"
for _kind, _pattern in {
    "null": r"~|null|",
    "bool": r"true|false",
    "int": r"[-+]?\d+(_\d+)*",
    "float": r"[-+]?(\d+(_\d+)*\.?\d*|\.\d+)(e[-+]?\d+)?",
    "merge": r"<<",
}.items():
    for _side in (_Loader, _Dumper):
        _side.add_implicit_resolver(_TAG + _kind, re.compile(rf"({_pattern})\Z", re.IGNORECASE), None)
_Loader.add_constructor(_TAG + "int", lambda _, node: int(node.value))
_Loader.add_constructor(_TAG + "float", lambda _, node: (Dotted if DOTTED.fullmatch(node.value) else float)(node.value))


def to_yaml(data: Any) -> str:
    """Text that `Document` and any other reader of YAML take for the same values."""
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


class Document:
    """A mapping of settings, and where each came from."""

    def __init__(self, origin: str, data: dict[str, Any] | None = None) -> None:
        self.data = data or {}
        self._places: dict[Key, str] = {(): origin}
        self._value_count = 0

    @classmethod
    def read(cls, path: Path) -> "Document":
        try:
            with path.open("rb") as file:
                text = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from error
        if len(text) > MAX_BYTES:
            raise InputError(f"{path}: a config may have at most {MAX_BYTES:,} bytes")
        document = cls(str(path))
        document.data = document._parse(text, (), f"{path}, line {{}}")
        document._places[()] = str(path)
        if not isinstance(document.data, dict):
            raise InputError(f"{path}: not a config, which has lines such as `domain: rail`")
        return document

    @classmethod
    def of(cls, origin: str, data: Mapping[str, Any]) -> "Document":
        """Of a program's own values, which stay as they are."""
        return cls(origin, _plain(data))

    def apply(self, overrides: Iterable[str] | Mapping[str, Any], place: str = "overrides") -> None:
        """`key=value` texts, or values by dotted key, which were written at this `place`."""
        if not isinstance(overrides, Mapping):
            for assignment in [overrides] if isinstance(overrides, str) else overrides:
                self.override(assignment)
            return
        for name, value in overrides.items():
            holder, key = self._make_way(key_parts(name), place)
            holder[key[-1]], self._places[key] = _plain(value), place

    def override(self, assignment: str, section: str | None = None) -> None:
        """Apply `a.b.0=value`. The value is YAML if it starts with a bracket or a quote, and else one plain value.

        Within a `section`, the dots belong to the key.
        """
        name, equals, text = assignment.partition("=")
        if not equals or not all(name.strip().split(".")):
            raise InputError(f"command line: {assignment!r} is not of the form key=value")
        holder, key = self._make_way([section, name] if section else key_parts(name), "command line")
        holder[key[-1]] = self._parse(text.strip(), key, "command line")

    def _make_way(self, parts: list[str], place: str) -> tuple[Any, Key]:
        """The list or mapping that is to hold a dotted key's value, and that key."""
        holder: Any = self.data
        key: Key = ()
        for part in parts[:-1]:
            key = self._step(holder, key, part, place)
            if isinstance(holder, dict) and holder.get(part) is None:
                holder[part] = {}
                self._places[key] = place
            holder = holder[key[-1]]
        key = self._step(holder, key, parts[-1], place)
        self._places = {known: at for known, at in self._places.items() if known[: len(key)] != key}
        return holder, key

    def check_required(self) -> None:
        missing = list(_required_keys(self.data, ()))
        if missing:
            assignments = " ".join(f"{_dotted(key)}=..." for key in missing)
            raise self.error(missing[0], f"needs a value from you; add to the command: {assignments}")

    def place(self, key: Key) -> str:
        """Where the value, or else the nearest one around it, was written."""
        return next(self._places[key[:end]] for end in range(len(key), -1, -1) if key[:end] in self._places)

    def error(self, key: Key, cause: str) -> InputError:
        return InputError(": ".join(filter(None, [self.place(key), _dotted(key), cause])))

    @contextmanager
    def checking(self, model: type[BaseModel], *keys: Key) -> Iterator[None]:
        """Name the place of a failure to validate `model`, whose values come from the first of `keys` that has them."""
        try:
            yield
        except ValidationError as failure:
            starts = [self._find(key) for key in keys]
            found = [(self._find((*at, *problem["loc"])), at, problem) for problem in failure.errors() for at in starts]
            # A misspelt key explains a missing one. Of a union's branches, the one that got furthest was meant.
            key, start, problem = max(found, key=lambda f: (f[2]["type"] == "extra_forbidden", len(f[0]) - len(f[1])))
            if problem["type"] == "extra_forbidden":
                cause = "unknown key" + _suggest_key(model, key[len(start) :])
            elif problem["type"] == "missing":
                key, cause = (*key, problem["loc"][-1]), "is missing"
            elif problem["type"] == "value_error":
                cause = str(problem["ctx"]["error"])
            elif problem["type"] in ("model_type", "dict_type"):
                cause = f"should hold keys and values, not {problem['input']!r:.60}"
            else:
                cause = f"{problem['msg'].removeprefix('Input ')}, not {problem['input']!r:.60}"
            raise self.error(key, cause) from failure
        except InputError as failure:
            raise self.error(self._find(keys[0]), str(failure)) from failure

    def _find(self, location: Key) -> Key:
        """The steps of a pydantic location that were written; it also has labels of unions and implied lists."""
        value: Any = self.data
        key: Key = ()
        for part in location:
            if part in (value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()):
                value, key = value[part], (*key, part)
        return key

    def _step(self, holder: Any, key: Key, part: str, place: str) -> Key:
        if isinstance(holder, list):
            if part in map(str, range(len(holder))):
                return (*key, int(part))
            cause = f"has no item {part!r}; it is a list of {len(holder)}, counted from 0"
        elif isinstance(holder, dict) and not part.isdigit():
            return (*key, part)
        else:
            cause = f"has no part {part!r}; give its whole value"
        raise InputError(f"{place}: {_dotted(key) or 'the config'} {cause}")

    def _parse(self, text: str | bytes, key: Key, place: str) -> Any:
        """A file's bytes or an override's value. `{}` in the place stands for the line number."""

        def at(line: int) -> str:
            return re.sub(r"\{\}\Z", str(line + 1), place)

        def build(node: Any, key: Key, line: int) -> Any:
            self._places[key] = at(line)
            self._value_count += 1
            if len(key) > MAX_DEPTH or self._value_count > MAX_VALUES:
                raise self.error(key[:1], f"nested deeper than {MAX_DEPTH}, or past {MAX_VALUES:,} values")
            if grouped := _grouped_number(node, key):
                cause = f"{grouped} would be read as two values; leave out the comma, or put a space after it"
                raise self.error(key, cause)
            if isinstance(node, yaml.SequenceNode):
                return [build(item, (*key, index), item.start_mark.line) for index, item in enumerate(node.value)]
            if isinstance(node, yaml.ScalarNode):
                try:
                    return _Loader("").construct_document(node)
                except (ValueError, LookupError, AttributeError) as error:
                    raise self.error(key, f"cannot read the value {node.value!r:.60}") from error
            merged, own = {}, {}
            for name, value in node.value:
                if not isinstance(name, yaml.ScalarNode):
                    raise self.error(key, "a key must be a word")
                if name.tag == _TAG + "merge":
                    bases = build(value, (*key, "<<"), name.start_mark.line)
                    for base in reversed(bases if isinstance(bases, list) else [bases]):
                        if not isinstance(base, dict):
                            raise self.error((*key, "<<"), "only keys and values can be merged")
                        merged.update(base)
                    continue
                built = build(value, (*key, name.value), name.start_mark.line)
                if name.value in own:
                    raise self.error((*key, name.value), "this key is given twice")
                own[name.value] = built
            return merged | own

        try:
            if isinstance(text, str) and not text.startswith(("[", "{", "'", '"')):
                return build(yaml.ScalarNode(_Loader("").resolve(yaml.ScalarNode, text, (True, False)), text), key, 0)
            root = yaml.compose(text, _Loader)
            return None if root is None else build(root, key, 0)
        except yaml.MarkedYAMLError as error:
            mark = error.problem_mark or error.context_mark
            cause = ", ".join(filter(None, [error.context, error.problem]))
            raise InputError(f"{at(mark.line if mark else 0)}: not valid YAML: {cause}{_unseen(text)}") from error
        except yaml.YAMLError as error:
            raise self.error(key, f"not UTF-8 text: {str(error).splitlines()[0]}") from error
        except RecursionError as error:
            raise self.error(key, f"nested deeper than {MAX_DEPTH}") from error


def key_parts(name: str) -> list[str]:
    """Of a dotted key, in which `a[0]` is `a.0`."""
    return re.sub(r"\[(-?\d+)\]", r".\1", name.strip()).split(".")


def _grouped_number(node: yaml.Node, key: Key) -> str | None:
    """Such as `1,024` within brackets or braces, unless it may well be two numbers."""
    is_list = isinstance(node, yaml.SequenceNode)
    if isinstance(node, yaml.ScalarNode):
        return None
    for left, right in pairwise(node.value if is_list else [part for pair in node.value for part in pair]):
        if right.start_mark.index == left.end_mark.index + 1 and isinstance(right, yaml.ScalarNode) and not right.style:
            text = f"{left.value},{right.value}" if isinstance(left, yaml.ScalarNode) else ""
            # Nobody means a layer of one digit's width before one of hundreds.
            is_one_number = not is_list or ",0" in text or (_holds_layers(key) and len(text) == 5)
            if is_one_number and re.fullmatch(r"[-+]?\d{1,3},\d{3}", text):
                return text
    return None


def _holds_layers(key: Key) -> bool:
    """Also under a sweep's dotted key, and as one of the values on its axis."""
    return re.search(r"(^|\.)hidden(\.(grid|choice)\.[^.]+)?\Z", _dotted(key)) is not None


def _plain(value: Any) -> Any:
    """A copy in the types that YAML gives, for paths, tuples and NumPy's numbers. Code becomes its import path."""
    if inspect.isclass(value) or inspect.isfunction(value):
        return f"{value.__module__}:{value.__qualname__}"
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return str(value) if isinstance(value, Path) else value


def _unseen(text: str | bytes) -> str:
    """Text pasted from a web page looks right, and YAML stumbles over it a line or more later."""
    lines = (text.decode(errors="replace") if isinstance(text, bytes) else text).splitlines()
    for number, line in enumerate(lines, start=1):
        if "\N{NO-BREAK SPACE}" in line.partition("#")[0]:
            return f"; line {number} has a non-breaking space, which YAML does not take for a space"
    return ""


def _dotted(key: Key) -> str:
    return ".".join(map(str, key))


def _required_keys(value: Any, key: Key) -> Iterator[Key]:
    if isinstance(value, str) and value == REQUIRED:
        yield key
    elif isinstance(value, dict | list):
        for part, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _required_keys(item, (*key, part))


def _known_keys(annotation: Any, key: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """Every key that the models in a type take, without list indexes."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel) and len(key) < MAX_DEPTH:
        for name, field in annotation.model_fields.items():
            yield (*key, field.alias or name)
            yield from _known_keys(field.annotation, (*key, name))
    for argument in get_args(annotation):
        yield from _known_keys(argument, key)


def _suggest_key(model: type[BaseModel], unknown: Key) -> str:
    *section, word = (part for part in unknown if isinstance(part, str))
    known = list(dict.fromkeys(_known_keys(model)))
    beside = [key[-1] for key in known if list(key[:-1]) == section]
    elsewhere = [_dotted(key) for key in known if key[-1] == word]
    if elsewhere and not get_close_matches(word, beside, cutoff=0.85):
        return f"; did you mean {min(elsewhere, key=len)!r}?"
    return suggest(word, beside)
