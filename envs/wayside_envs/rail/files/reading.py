"""Scenarios from Flatland's files."""

from pathlib import Path

from wayside_envs.rail.files import pickles
from wayside_envs.rail.files.saved import SavedEnvironment
from wayside_envs.rail.files.values import inside, mapping
from wayside_envs.rail.network import Network
from wayside_envs.rail.scenario import Scenario


def read_scenarios(path: Path) -> list[Scenario]:
    with inside(path):
        saved = SavedEnvironment(mapping(pickles.decode(path.read_bytes()), "the content"))
        return [saved.scenario(path.stem, Network(*saved.track()))]
