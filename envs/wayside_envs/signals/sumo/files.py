"""Reading a `.sumocfg` and all that it names into memory, without anything that would make SUMO write or connect."""

import gzip
import os
import zlib
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from xml.parsers import expat

from wayside_envs.errors import InputError

MAX_MIB, MAX_TAGS, MAX_FILES = 256, 10_000_000, 1000
"""Of a config and all that it names, unpacked. A file counts each time that it is included."""
MAX_INCLUDE_DEPTH = 8
MAX_VEHICLES, MAX_SCALE = 1_000_000, 100
FLOW_RATES = {"period", "vehsPerHour", "perHour", "probability"}

INPUT_OPTIONS = {
    "net-file": ("n", "net"),
    "additional-files": ("a", "additional"),
    "route-files": ("r", "routes"),
    "weight-files": ("w", "weights"),
}
"""The options whose files we carry, with their other names."""
INPUT_TAGS = {"variableSpeedSign", "rerouter", "calibrator"}
"""Elements whose `file` is read. That of any other is written, or is a socket if it looks like `host:port`."""
OUTPUT_ATTRIBUTES = {"file", "dest", "output"}
DISCARD = "NUL"
"""SUMO's name for no file, on every system."""


@dataclass(frozen=True)
class InputFile:
    option: str
    path: Path
    """Where it came from, for messages."""
    packed: bytes

    @property
    def xml(self) -> bytes:
        return zlib.decompress(self.packed)


@dataclass(frozen=True)
class Inputs:
    """All that SUMO needs to run a config, on any machine."""

    path: Path
    options: dict[str, str]
    """The config's other options. The SUMO process passes on only those that shape the traffic."""
    files: tuple[InputFile, ...]
    is_counted: bool = False
    """Whether its vehicles were made from turning counts."""


@dataclass
class Tally:
    """What has been read for one config."""

    size: int = 0
    tags: int = 0
    files: int = 0

    def add(self, path: Path, data: bytes) -> None:
        self.size, self.tags, self.files = self.size + len(data), self.tags + data.count(b"<"), self.files + 1
        counts = (self.size / 2**20, MAX_MIB, "MiB"), (self.tags, MAX_TAGS, "tags"), (self.files, MAX_FILES, "files")
        for count, limit, unit in counts:
            if count > limit:
                raise InputError(f"{path}: takes the config past {limit:,} {unit} of XML, which is the limit")


def read_inputs(path: Path) -> Inputs:
    root = parse(path, tally := Tally())
    if not root.tag.lower().endswith("configuration"):
        raise InputError(f"{path}: is not a SUMO config, since it starts with <{root.tag}>")
    values = ((option.tag, option.get("value", option.get("v", option.text or "")).strip()) for option in root.iter())
    options = {name: value for name, value in values if value}
    if "load-state" in options:
        raise InputError(f"{path}: load-state: a saved state is not supported; an episode starts with empty roads")
    _refuse_above(MAX_SCALE, options.get("scale", ""), f"{path}: scale")
    files = []
    for option, synonyms in INPUT_OPTIONS.items():
        names = ",".join(options.pop(name, "") for name in (option, *synonyms)).split(",")
        files += [read_input(_locate(path, option, name), option, tally) for name in names if name.strip()]
    if not any(file.option == "net-file" for file in files):
        raise InputError(f"{path}: names no net-file")
    return Inputs(path, options, tuple(files))


def _locate(origin: Path, place: str, name: str) -> Path:
    """SUMO saves a space as %20, and on Windows it may write backslashes."""
    path = origin.parent / unquote(os.path.expandvars(name.strip())).replace("\\", "/")
    if not os.path.isfile(path):  # noqa: PTH113, since Path.is_file raises for a name that is too long
        raise InputError(f"{origin}: {place}: there is no file {str(path)!r}")
    return path


def read_input(path: Path, option: str, tally: Tally) -> InputFile:
    root = parse(path, tally)
    if (root.tag == "net") != (option == "net-file") or root.tag.lower().endswith("configuration"):
        raise InputError(f"{path}: is the wrong kind of file for {option}, since it starts with <{root.tag}>")
    _inline_includes(root, path, 0, tally)
    for element in root.iter():
        _discard_outputs(element)
        if element.tag == "flow" and FLOW_RATES.isdisjoint(element.attrib):
            _refuse_above(MAX_VEHICLES, element.get("number", ""), f"{path}: flow {element.get('id')!r}: number")
    try:
        return InputFile(option, path, zlib.compress(ElementTree.tostring(root, "utf-8"), 1))
    except RecursionError:
        raise InputError(f"{path}: its elements are nested hundreds deep, as in no SUMO file") from None


def _refuse_above(limit: int, text: str, place: str) -> None:
    """SUMO would make all these vehicles in one step. It reports what is not a number."""
    try:
        value = float(text)
    except ValueError:
        return
    if value > limit:
        raise InputError(f"{place}: is {value:,.0f}, and the limit is {limit:,}")


def _inline_includes(root: Element, path: Path, depth: int, tally: Tally) -> None:
    def contents(place: str, name: str) -> list[Element]:
        if depth == MAX_INCLUDE_DEPTH:
            raise InputError(f"{path}: {place}: files include each other more than {MAX_INCLUDE_DEPTH} deep")
        included = parse(file := _locate(path, place, name), tally)
        _inline_includes(included, file, depth + 1, tally)
        return [included] if included.tag == "interval" else list(included)

    for parent in [element for element in root.iter() if len(element) or element.tag in INPUT_TAGS]:
        children = []
        for child in parent:
            children += contents("<include>", child.get("href", "")) if child.tag == "include" else [child]
        if parent.tag in INPUT_TAGS and (name := parent.attrib.pop("file", "")):
            children += contents(f"<{parent.tag}>", name)
        parent[:] = children


def _discard_outputs(element: Element) -> None:
    for name in OUTPUT_ATTRIBUTES.intersection(element.attrib):
        element.set(name, DISCARD)
    element.attrib.pop("edgesFile", None)
    if element.tag == "param" and element.get("key", "").rpartition(".")[2] in OUTPUT_ATTRIBUTES:
        element.set("value", DISCARD)


def parse(path: Path, tally: Tally) -> Element:
    try:
        if not path.is_file():
            raise InputError(f"{path}: not a file")
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
            data = stream.read(MAX_MIB * 2**20 + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or 'not gzip, or cut short'}") from None
    tally.add(path, data)
    if not data.strip():
        raise InputError(f"{path}: the file is empty")
    try:
        return ElementTree.fromstring(data)
    except ElementTree.ParseError as error:
        cause = expat.ErrorString(error.code)
        raise InputError(f"{path}, line {error.position[0]}: not XML, cut short or wrongly encoded: {cause}") from None
    except (ValueError, LookupError) as error:
        raise InputError(f"{path}, line 1: {error}; save it as UTF-8") from None
