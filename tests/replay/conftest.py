from functools import cache

import pytest

from tracks import passing_loop, train
from wayside.player import load_player
from wayside.replays.replay import film
from wayside_envs.rail.domain import SavedSource
from wayside_envs.rail.network import EAST, WEST
from wayside_envs.rail.scenario import Scenario
from wayside_envs.registry import open_sources

EPISODES = {
    "rail": ("rail/pretrained", "rail/medium"),
    "cargo": ("cargo/random", "cargo/supply-hard"),
    "signals": ("signals/actuated", "signals/hard"),
    "logiflow": ("logiflow/heuristic", "logiflow/hard"),
}


@cache
def take_of(domain):
    policy, scenario = EPISODES[domain]
    player = load_player(policy)
    return film(policy, player, open_sources(player.domain, scenario)[0], 1)


@pytest.fixture(params=EPISODES)
def take(request):
    """An eventful episode of each domain in turn."""
    return take_of(request.param)


@pytest.fixture(scope="session")
def meeting():
    """Train 0 runs east and dwells at column 3 until step 15. Train 1 waits for it in the loop; 2 starts at step 50."""
    network = passing_loop()
    trains = [
        train(network, (0, 1), EAST, (0, 18), stops=[([(0, 3)], EAST, 100, 15)]),
        train(network, (0, 17), WEST, (0, 1), arrival=20),
        train(network, (0, 1), EAST, (0, 18), departure=50),
    ]
    source = SavedSource(Scenario.build("meeting", network, trains, 100))
    return film("rail/shortest-path", load_player("rail/shortest-path"), source, 0)
