"""The page that plays recordings."""

import base64
import gzip
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pydantic_core
from markupsafe import Markup

from wayside.cli.terminal import printable
from wayside.replays.recording import Recording, chart_json
from wayside.reports.page import asset, page

PARTS = "episode", "map", "diagram", "panel", "stage"
BODY = Markup("""<header>
  <h1>{title}</h1>
  <span id="notice" class="muted" role="status"></span>
  <input id="find" type="search" placeholder="Find by name" aria-label="Find by name">
  <button id="toggle-diagram" aria-pressed="true" hidden>Time-distance</button>
  <button id="zoom-out" aria-label="Zoom out">&minus;</button>
  <button id="zoom-in" aria-label="Zoom in">+</button>
  <button id="fit">Whole map</button>
</header>
<div id="sides"></div>
<aside id="panel"></aside>
<footer>
  <button id="play">Play</button>
  <select id="speed" aria-label="Speed"></select>
  <div id="timeline"><canvas></canvas><input id="scrub" type="range" step="any" aria-label="Time"></div>
  <span id="clock"></span>
</footer>""")


class Take(NamedTuple):
    """One policy's episode."""

    policy: str
    metrics: Mapping[str, float]
    recording: Recording


def replay_page(title: str, takes: Sequence[Take]) -> bytes:
    sides = [
        {"policy": printable(policy), "metrics": metrics, "chart": chart_json(recording.chart), **recording.to_json()}
        for policy, metrics, recording in takes
    ]
    packed = gzip.compress(pydantic_core.to_json(sides, inf_nan_mode="null"), 6, mtime=0)
    return player_page(title, "replay", base64.b64encode(packed).decode())


def player_page(title: str, entry: str, data: Any, live: bool = False) -> bytes:
    """`entry` names the script that feeds the player."""
    script = "\n".join(
        [*(asset("wayside.replays", f"replay_{part}.js") for part in PARTS), asset("wayside.replays", f"{entry}.js")]
    )
    return page(title, BODY.format(title=title), data, script, asset("wayside.replays", "replay.css"), live)
