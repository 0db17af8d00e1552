"""Finding what to simulate: configs, or else a network with the routes or the turning counts that lie beside it."""

import gzip
import re
import zlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from wayside_envs.errors import InputError
from wayside_envs.signals.sumo.counts import Count, counts_of_table, counts_of_xml, routes_for
from wayside_envs.signals.sumo.files import MAX_VEHICLES, InputFile, Inputs, Tally, parse, read_input, read_inputs
from wayside_envs.spreadsheet import WORKBOOKS

CONFIG = ".sumocfg"
NETWORK = re.compile(r"\.net\.xml(\.gz)?$", re.IGNORECASE)
HEAD = 2**16
"""The bytes of a file in which its first tag is looked for."""


def find_configs(path: Path) -> list[Path]:
    """The config or network itself, or those in a folder and below it, in name order. Configs go before networks."""
    if not path.is_dir():
        if path.suffix.lower() != CONFIG and not NETWORK.search(path.name):
            raise InputError(f"{path}: expected a {CONFIG} file, or a .net.xml with its routes or counts beside it")
        return [path]
    names = sorted(file.relative_to(path) for file in path.rglob("*"))
    files = [path / name for name in names if not any(part.startswith(".") for part in name.parts)]
    found = [file for file in files if file.suffix.lower() == CONFIG]
    if not (found := found or [file for file in files if NETWORK.search(file.name)]):
        raise InputError(f"{path}: holds no {CONFIG} file and no .net.xml")
    return found


def open_inputs(path: Path, begin: float | None, end: float | None) -> Inputs:
    inputs = _around(path) if NETWORK.search(path.name) else read_inputs(path)
    options = dict(inputs.options)
    for name, time in (("begin", begin), ("end", end)):
        if time is not None:
            options.pop(name[0], None)
            options[name] = str(time)
    return replace(inputs, options=options)


def _around(network: Path) -> Inputs:
    """Beside other networks, it takes only the files whose names start as its own does."""
    beside = sorted(file for file in network.parent.iterdir() if file.is_file() and not file.name.startswith("."))
    if sum(bool(NETWORK.search(file.name)) for file in beside) > 1:
        beside = [file for file in beside if file.name.startswith(f"{NETWORK.sub('', network.name)}.")]
    tally, tags = Tally(), {file: _first_tag(file) for file in beside if ".alt." not in file.name}
    routes = [file for file, tag in tags.items() if tag == "routes"]
    # duarouter leaves its routes beside the trips that they were made from.
    routes = [file for file in routes if ".trips." not in file.name or _routed(file) not in routes]
    files = [read_input(network, "net-file", tally)]
    files += [read_input(file, "additional-files", tally) for file, tag in tags.items() if tag == "additional"]
    files += [read_input(file, "route-files", tally) for file in routes]
    if routes:
        return Inputs(network, {}, tuple(files))
    found = {file: counts for file, tag in tags.items() if (counts := _counts(file, tag, tally))}
    if not (counts := [count for own in found.values() for count in own]):
        raise InputError(f"{network}: has beside it no routes, and no turning counts with from, to and count")
    if sum(count.vehicles for count in counts) > MAX_VEHICLES:
        raise InputError(f"{next(iter(found))}: the counts add up to more than {MAX_VEHICLES:,}, which is the limit")
    demand = ElementTree.tostring(routes_for(counts, ElementTree.fromstring(files[0].xml)), "utf-8")
    files.append(InputFile("route-files", next(iter(found)), zlib.compress(demand, 1)))
    times = {"begin": min(count.begin for count in counts), "end": max(count.end for count in counts)}
    return Inputs(network, {name: str(time) for name, time in times.items()}, tuple(files), is_counted=True)


def _routed(trips: Path) -> Path:
    return trips.with_name(trips.name.replace(".trips.", ".rou."))


def _counts(file: Path, tag: str, tally: Tally) -> list[Count]:
    if tag in ("data", "edgeRelations", "turns"):
        return counts_of_xml(parse(file, tally), file)
    is_table = file.suffix.lower() in (".csv", ".tsv", *WORKBOOKS) and not file.name.startswith("~$")
    return counts_of_table(file.read_bytes(), file) if is_table else []


def _first_tag(file: Path) -> str:
    if not re.search(r"\.xml(\.gz)?$", file.name, re.IGNORECASE):
        return ""
    parser: ElementTree.XMLPullParser = ElementTree.XMLPullParser(["start"])
    with suppress(OSError, EOFError, zlib.error, ElementTree.ParseError, ValueError, LookupError):
        with gzip.open(file) if file.suffix.lower() == ".gz" else file.open("rb") as stream:
            parser.feed(stream.read(HEAD))
        for _, element in parser.read_events():  # type: ignore[misc]
            return element.tag  # type: ignore[union-attr]
    return parse(file, Tally()).tag
