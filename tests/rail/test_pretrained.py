"""The shipped policies keep their order on networks that none of them was made on."""

import numpy as np

from wayside.evaluate import evaluate
from wayside.player import load_player
from wayside_envs.rail.domain import RAIL


def loss(policy):
    domain, options, factory = load_player(policy)
    rows = evaluate(domain, options, factory, RAIL.sources("large", options), range(12))
    assert not any(row["penalty_collision"] for row in rows)
    return 1 - np.mean([row["score"] for row in rows])


def test_pretrained_and_greedy_lose_less_than_the_simpler_rules():
    simpler = min(loss("rail/shortest-path"), loss("rail/random"))
    assert max(loss("rail/pretrained"), loss("rail/greedy")) < 0.8 * simpler


def test_unaided_plays_flatlands_own_actions_and_loses_less_than_greedy():
    domain, options, factory = load_player("rail/unaided")
    cities = {"compact": True, "stations": 9, "trains": 60, "line_length": 2, "speeds": [1, 0.5], "network_seed": 7}
    sources = RAIL.sources(cities, options)
    ours, rule = (evaluate(domain, options, own, sources, range(8)) for own in (factory, RAIL.baselines["greedy"]))
    assert options.control == "flatland"
    assert np.mean([1 - row["score"] for row in ours]) < 0.85 * np.mean([1 - row["score"] for row in rule])


def test_the_shipped_policies_are_small():
    assert sum(file.stat().st_size for folder in RAIL.pretrained.values() for file in folder.iterdir()) < 2_000_000
