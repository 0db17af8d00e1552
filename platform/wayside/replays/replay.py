"""`wayside replay`: play the episode that `evaluate` would, and write it as a page or an animation."""

import re
from argparse import Namespace
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from wayside.cli.outputs import check_output_file, writing
from wayside.evaluate import play_out, print_comparison
from wayside.judging.lineup import Words, load_players
from wayside.player import Player, files_of
from wayside.replays.animation import animate
from wayside.replays.recording import Camera, viewer_of
from wayside.replays.replay_page import Take, replay_page
from wayside_envs.contract import Source
from wayside_envs.errors import InputError
from wayside_envs.paths import user_path
from wayside_envs.registry import open_sources, suggest

WRITERS = {".html": replay_page, ".htm": replay_page, ".gif": animate}


def replay(arguments: Namespace) -> None:
    names = [arguments.policy] + ([] if arguments.against is None else [arguments.against])
    players = load_players(Words(names, [arguments.scenario]), arguments.domain, arguments.option)
    domain, options, _ = next(iter(players.values()))
    viewer_of(domain)
    source = _pick(open_sources(domain, arguments.scenario, options), arguments.scenario, arguments.pick)
    out = arguments.out or _new_file(source.name)
    if out.suffix.lower() not in WRITERS:
        raise InputError(f"{out}: the name must end in .html or .gif")
    check_output_file(out, [user_path(arguments.scenario), *(file for name in names for file in files_of(name))])

    takes = [film(name, player, source, arguments.seed) for name, player in players.items()]
    content = WRITERS[out.suffix.lower()](f"{source.name}, seed {arguments.seed}", takes)
    with writing(out):
        out.write_bytes(content)
    print_comparison({take.policy: [take.metrics] for take in takes})
    print(f"Wrote {out} ({len(content) / 1e6:.2f} MB)")


def film(name: str, player: Player, source: Source, seed: int) -> Take:
    domain, options, factory = player
    simulator = domain.referee(source.draw(seed), options, record=True)
    camera = Camera(viewer_of(domain)(simulator))
    metrics = play_out(domain, options, camera, factory(simulator, seed), appraise=False)
    return Take(name, metrics, camera.recording)


def _pick(sources: Sequence[Source], given: str, name: str | None) -> Source:
    names = [source.name for source in sources]
    if name is None and len(sources) > 1:
        raise InputError(f"{given}: holds {len(sources)} scenarios; choose one, as in --pick {names[0]}")
    if name is not None and name not in names:
        raise InputError(f"--pick {name}: {given} holds no such scenario{suggest(name, names)}")
    if name is not None and names.count(name) > 1:
        raise InputError(f"--pick {name}: {given} holds {names.count(name)} scenarios of that name; give its own file")
    return sources[0 if name is None else names.index(name)]


def _new_file(scenario: str) -> Path:
    stem = "replay-" + re.sub(r"[^A-Za-z0-9_]+", "-", scenario)[:100]
    paths = (Path(f"{stem}{f'-{copy}' if copy > 1 else ''}.html") for copy in count(1))
    return next(path for path in paths if not path.exists())
