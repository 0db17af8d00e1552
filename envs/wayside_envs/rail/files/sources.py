"""The kinds of file that hold a rail scenario."""

from wayside_envs.scenario_files import MIB, Formats

FORMATS = Formats(
    {".pkl": 512 * MIB, ".json": 32 * MIB},  # A pickle may hold distance maps, which we skip.
    expected="a Flatland .pkl or the drawing tool's .json",
    refused={".mpk": "Flatland's .mpk format is not supported; save it as .pkl"},
)
