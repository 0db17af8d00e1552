"""Scenarios and maps from Flatland's files."""

import io
import json
import logging
import zipfile
from pathlib import Path
from typing import Any

from wayside_envs.archives import fault
from wayside_envs.errors import InputError
from wayside_envs.rail.files import pickles, values
from wayside_envs.rail.files.drawing import Drawing
from wayside_envs.rail.files.saved import SavedEnvironment
from wayside_envs.rail.files.sources import FORMATS
from wayside_envs.rail.files.stations import check_on_track, inferred_stations, listed_stations
from wayside_envs.rail.files.values import inside
from wayside_envs.rail.network import Network
from wayside_envs.rail.scenario import Scenario
from wayside_envs.scenario_files import Source, parse_json

logger = logging.getLogger(__name__)

_COMPANIONS = {
    "train_stations": "a list of stations (stations.pkl), which goes with a map",
    "levels": "a description of competition levels, which has no map or trains",
}
"""Files that often lie among scenarios, by the key that marks them."""


def read_scenarios(path: Path) -> list[Scenario]:
    """The scenario in a .pkl or .json, or all those in a folder or zip. Equal maps share one Network."""
    collection = FORMATS.collected_sources(path)
    networks: dict[object, Network] = {}
    scenarios = []
    for source in collection or [FORMATS.file_source(path)]:
        with inside(source.path):
            content = _scenario_content(source) if collection else _content(source)
            if content is None:
                _note(source, "passed over, since it is no scenario")
                continue
            document = _document(source, content)
            grid, level_free = document.track()
            if (key := (grid.shape, grid.tobytes(), level_free)) not in networks:
                networks[key] = Network(grid, level_free)
            scenarios.append(document.scenario(source.path.stem, networks[key]))
        if isinstance(document, Drawing) and (unknown := document.unknown_sections()):
            _note(source, f"passed over {', '.join(map(values.shown, unknown))}, which Flatland does not read either")
        if stuck := _stuck_trains(scenarios[-1]):
            _note(source, f"these trains start off the track or across it, and never enter, as in Flatland: {stuck}")
    if not scenarios:
        with inside(path):
            raise InputError("holds no scenario (.pkl or .json)")
    return scenarios


def read_map(path: Path, stations: Path | None = None, needs_stations: bool = True) -> Network:
    """The map in a .pkl or .json. Its stations come from `stations`, or else the file's list, or else its trains."""
    source = FORMATS.file_source(path)
    with inside(path):
        document = _document(source, _content(source))
        grid, level_free = document.track()
        bare = Network(grid, level_free)
        if not needs_stations:
            return bare
        if stations is None:
            found = document.stations() or inferred_stations(bare, document.trains(bare))
            if not found:
                raise InputError("the map has no stations and no trains to infer them from; give a stations.pkl")
            check_on_track(found, bare)
            return Network(grid, level_free, found)
    source = FORMATS.file_source(stations)
    with inside(stations):
        content = _content(source)
        if "train_stations" not in content:
            raise InputError("not a list of stations: it has no train_stations")
        found = listed_stations(content)
        check_on_track(found, bare)
        level_free |= values.cells(content.get("level_free_positions", []), "level_free_positions")
        return Network(grid, level_free, found)


def _note(source: Source, text: str) -> None:
    logger.warning("%s", fault(source.path, text))


def _stuck_trains(scenario: Scenario) -> list[int]:
    starts = scenario.platforms[scenario.stops["first_platform"][scenario.trains["origin"]]]
    off_track = scenario.network.off_track.values()
    return [index for index, node in enumerate(starts.tolist()) if node in off_track]


def _scenario_content(source: Source) -> dict[str, Any] | None:
    """None for a side file, which is whole but has no map with trains. A damaged file could be a scenario."""
    try:
        content = _parse(source)
    except InputError:
        if _is_foreign(source):
            return None
        raise
    if not isinstance(content, dict):
        return None
    if _is_json(source):
        return None if content.get("flatlandLine") is None else content
    return content if "grid" in content and ("agents" in content or "agents_static" in content) else None


def _is_foreign(source: Source) -> bool:
    """Of a file that we cannot read: whether another program wrote it so, as JSON lines or `torch.save`'s zip."""
    if not _is_json(source):
        return zipfile.is_zipfile(io.BytesIO(source.data)) or pickles.lacks_a_word(source.data, "grid", "agents")
    try:
        json.JSONDecoder().raw_decode(source.data.decode("utf-8-sig", "replace").lstrip())
    except (ValueError, RecursionError):
        return False
    return b"flatlandLine" not in source.data


def _parse(source: Source) -> object:
    return parse_json(source.data) if _is_json(source) else pickles.decode(source.data)


def _content(source: Source) -> dict[str, Any]:
    content = _parse(source)
    if not isinstance(content, dict):
        raise InputError(f"holds {values.shown(content)}, not the mapping that Flatland saves")
    return content


def _is_json(source: Source) -> bool:
    return source.path.suffix.lower() == ".json"


def _companion(content: dict[str, Any]) -> str | None:
    return next((kind for key, kind in _COMPANIONS.items() if key in content and "grid" not in content), None)


def _document(source: Source, content: dict[str, Any]) -> Drawing | SavedEnvironment:
    if kind := _companion(content):
        raise InputError(f"not a scenario but {kind}")
    if "grid" not in content:
        raise InputError("not a Flatland scenario on a grid: it has no 'grid' (graph environments are not modelled)")
    return Drawing(content) if _is_json(source) else SavedEnvironment(content)
