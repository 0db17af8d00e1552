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


def test_the_shipped_policy_is_small():
    assert sum(file.stat().st_size for file in RAIL.pretrained["pretrained"].iterdir()) < 2_000_000
