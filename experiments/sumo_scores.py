"""Delays on SUMO networks, from SUMO itself and from our simulator, as a Markdown table.

    python experiments/sumo_scores.py resco/ signals/fixed-time signals/pretrained 'runs/{network}' --cache scores.json

Episodes that the cache holds are not played again, so delete it after a change to a policy or an engine.
"""

import argparse
import functools
import json
from pathlib import Path
from statistics import fmean

from wayside.evaluate import evaluate
from wayside.player import load_player
from wayside_envs.signals.sumo.files import find_configs
from wayside_envs.signals.sumo.source import read_sources

FIRST_SEED = 1000
"""Validation counts up from 0, and training from 2**30."""

open_config = functools.cache(read_sources)


def delays(config: Path, policy: str, referee: str, episodes: int, cache: Path) -> list[float]:
    played = json.loads(cache.read_text()) if cache.exists() else {}
    own = played.setdefault(f"{config.stem} {policy} {referee}", [])
    for seed in range(FIRST_SEED + len(own), FIRST_SEED + episodes):
        player = load_player(policy, assignments=[f"referee={referee}"])
        own += evaluate(*player, open_config(config), [seed])
        cache.write_text(json.dumps(played))
    return [episode["delay"] for episode in own[:episodes]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("networks", type=Path, help="a .sumocfg, or a folder of them")
    parser.add_argument("policies", nargs="+", help="in a path, {network} stands for the config's name")
    parser.add_argument("--referees", nargs="+", default=["sumo", "fast"])
    parser.add_argument("--episodes", type=int, default=10)
    parser.add_argument("--cache", type=Path, required=True)
    arguments = parser.parse_args()
    configs = find_configs(arguments.networks)
    print(
        f"| mean (worst) | engine | {' | '.join(config.stem for config in configs)} |\n|{'---|' * (len(configs) + 2)}"
    )
    for policy in arguments.policies:
        for referee in arguments.referees:
            rows = [
                delays(config, policy.replace("{network}", config.stem), referee, arguments.episodes, arguments.cache)
                for config in configs
            ]
            cells = [f"{fmean(row):.1f} ({max(row):.1f})" for row in rows]
            print(f"| `{policy}` | {referee} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
