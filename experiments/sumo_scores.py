"""The tables of docs/signals-sumo.md: policies on SUMO networks, with geometric means over the networks.

    python experiments/sumo_scores.py --networks signals resco --cache scores.json --seeds 5
    python experiments/sumo_scores.py --networks resco --cache scores.json --policies 'runs/{network} referee=fast'

A policy is a name or a path, then any options. Episodes that the cache holds are not played again. It knows a trained
policy by its weights, so delete it only after a change to a rule, the controller or an engine.
"""

import argparse
import functools
import hashlib
import json
from pathlib import Path
from statistics import fmean, geometric_mean

from wayside.evaluate import evaluate
from wayside.player import load_player
from wayside_envs.signals.sumo.folders import find_configs
from wayside_envs.signals.sumo.source import read_sources

RULES = ("fixed-time", "sumo-actuated", "sumo-delay-based", "actuated", "max-pressure", "max-flow")
POLICIES = [f"signals/{name}" for name in (*RULES, "pretrained", "pretrained sensors=detectors")]
BESIDE = ("pedestrian_wait", "longest_red", "worst_delay")

open_config = functools.cache(read_sources)


def episodes(config: Path, policy: str, seeds: int, cache: Path, lights: Path | None) -> list[dict]:
    name, *options = policy.replace("{network}", config.stem).split()
    player = load_player(name, assignments=options)
    if player.network:
        weights = b"".join(array.tobytes() for own in player.network.actors.values() for array in own.values())
        name = hashlib.sha256(weights).hexdigest()[:12]
    key = " ".join([config.stem, name, *options])
    for seed in range(len(read(cache).get(key, [])), seeds):
        folder = lights and lights / f"{key} {seed}".replace("/", "-")
        episode = evaluate(*player, open_config(config), [seed], folder)
        played = read(cache)
        cache.write_text(json.dumps(played | {key: played.get(key, []) + episode}))
    return read(cache)[key][:seeds]


def read(cache: Path) -> dict[str, list[dict]]:
    return json.loads(cache.read_text()) if cache.exists() else {}


def cell(rows: list[dict]) -> str:
    wait, red, worst = ([row[name] for row in rows] for name in BESIDE)
    return f"{mean_delay(rows):.1f} ({f'{fmean(wait):.0f}' if any(wait) else '-'}, {max(red):.0f}, {max(worst):.0f})"


def mean_delay(rows: list[dict]) -> float:
    return fmean(row["delay"] for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--networks", type=Path, nargs="+", required=True, help="configs, or folders of them")
    parser.add_argument("--policies", nargs="+", default=POLICIES, help="{network} stands for the config's name")
    parser.add_argument("--seeds", type=int, default=5, help="SUMO's seeds count from 0")
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--save-actions", type=Path, help="a folder for the lights of each episode that is played")
    given = parser.parse_args()
    titles = [policy.removeprefix("signals/") for policy in given.policies]
    print("Delay (pedestrian wait, longest red, worst delay), in seconds\n")
    print(f"| | {' | '.join(titles)} |\n|{'---|' * (len(titles) + 1)}")
    delays = []
    for config in (config for path in given.networks for config in find_configs(path)):
        line = [episodes(config, policy, given.seeds, given.cache, given.save_actions) for policy in given.policies]
        delays.append([*map(mean_delay, line)])
        print(f"| {config.stem} | {' | '.join(map(cell, line))} |", flush=True)
    print(f"| Geometric mean | {' | '.join(f'{geometric_mean(own):.1f}' for own in zip(*delays, strict=True))} |")


if __name__ == "__main__":
    main()
