"""The public data sets, which are not part of the repository. Tests that need them skip where they are missing."""

import os
from pathlib import Path

import pytest

DATA = Path(os.environ.get("WAYSIDE_DATA", Path(__file__).parents[2] / "shared" / "data"))
ECML = DATA / "ecml2026"
CURRICULUM = ECML / "example_curriculum.zip"
LADDER = DATA / "ladder"
FLATLAND_3 = DATA / "flatland3" / "published.zip"
DISPLIB = DATA / "displib"
RESCO = DATA / "resco"
SIGNAL_NETWORKS = DATA / "signals"

needs_data = pytest.mark.skipif(
    not (ECML.is_dir() and LADDER.is_dir()), reason="set WAYSIDE_DATA to a folder with ecml2026/ and ladder/"
)
needs_flatland_3 = pytest.mark.skipif(not FLATLAND_3.is_file(), reason="set WAYSIDE_DATA to a folder with flatland3/")
needs_displib = pytest.mark.skipif(not DISPLIB.is_dir(), reason="set WAYSIDE_DATA to a folder with displib/")
needs_resco = pytest.mark.skipif(not RESCO.is_dir(), reason="set WAYSIDE_DATA to a folder with resco/")
needs_signal_networks = pytest.mark.skipif(
    not SIGNAL_NETWORKS.is_dir(), reason="set WAYSIDE_DATA to a folder with signals/"
)

THOROUGH = bool(os.environ.get("WAYSIDE_THOROUGH"))
"""Whether to run the long forms of the tests that have one."""
