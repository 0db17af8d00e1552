"""`control: flatland` and the tree observation, against flatland-rl."""

import numpy as np
import pytest

from tracks import NO_FLATLAND, play_out, random_actions, scripted

pytest.importorskip("flatland", reason=NO_FLATLAND)

from flatland.core.grid.grid_utils import coordinate_to_position
from flatland.env_generation.env_generator import env_generator
from flatland.envs import observations
from flatland.envs.observations import GlobalObsForRailEnv, TreeObsForRailEnv
from flatland.envs.persistence import RailEnvPersister
from flatland.envs.predictions import ShortestPathPredictorForRailEnv

from flatland_twin import Twin, tree_as_array
from wayside_envs.rail.direct.tree import TreeObserver
from wayside_envs.rail.domain import RAIL
from wayside_envs.rail.files.writing import write_scenario
from wayside_envs.rail.reward import metrics
from wayside_envs.rail.state import DONE
from wayside_flatland.policy import Observation, Policy

pytestmark = [pytest.mark.flatland, pytest.mark.filterwarnings("ignore:Could not set all required cities")]


def saved_map(seed, folder):
    """Flatland's own maps, of which one is higher than wide, and last one of ours with loops and dead ends."""
    if seed == 3:
        settings = {"compact": True, "stations": 3, "trains": 10, "speeds": [1, 0.6], "malfunction_rate": 0.01}
        write_scenario(RAIL.sources(settings, None)[0].draw(0), folder / "map.pkl")
    else:
        sizes = {"n_agents": 10, "x_dim": 30, "y_dim": 30 + 20 * (seed % 2), "n_cities": 3, "line_length": 2 + seed % 2}
        builder = GlobalObsForRailEnv()
        env, _, _ = env_generator(
            **sizes, p_level_free=0.5, malfunction_interval=80, obs_builder_object=builder, seed=seed
        )
        RailEnvPersister.save(env, folder / "map.pkl")
    return folder / "map.pkl"


@pytest.mark.parametrize(("seed", "depth", "horizon"), [(0, 2, 0), (2, 1, 0), (0, 2, 30), (1, 3, 20), (3, 2, 50)])
def test_the_tree_equals_flatlands(seed, depth, horizon, tmp_path, monkeypatch):
    """As released, Flatland's predictor has no effect. It works once its cell numbers are arrays, and not lists."""
    if horizon:
        monkeypatch.setattr(observations, "coordinate_to_position", lambda *a: np.array(coordinate_to_position(*a)))
        monkeypatch.setattr(observations, "fast_delete", np.delete)
    twin = Twin(saved_map(seed, tmp_path))
    theirs = TreeObsForRailEnv(depth, ShortestPathPredictorForRailEnv(horizon or 30))
    theirs.reset(twin.flatland)
    ours = TreeObserver(twin.scenario.network, twin.railway, depth, horizon)
    _, log = play_out(twin.scenario, RAIL.baselines["greedy"], control="flatland")
    choose = random_actions(seed) if seed == 2 else scripted(log)
    while not twin.over:
        trees, running = theirs.get_many(list(range(10))), np.flatnonzero(twin.trains["state"] != DONE)
        expected = [tree_as_array(trees[index], depth) for index in running]
        np.testing.assert_array_equal(ours(running), expected, f"step {twin.now}")
        twin.run(choose, twin.now + 5)


@pytest.mark.parametrize(
    ("name", "options"), [("greedy", {}), ("random", {"ask": "always"}), ("greedy", {"observation": "tree"})]
)
def test_a_policy_plays_in_flatland_as_it_does_here(name, options, tmp_path):
    path, options = saved_map(1, tmp_path), {"control": "flatland", **options}
    twin, policy = Twin(path), Policy(f"rail/{name}", options=options)
    result, log = play_out(twin.scenario, RAIL.baselines[name], **options)
    assert metrics(twin.run(scripted(log)).railway).items() <= result.items()
    env, _ = RailEnvPersister.load_new(str(path), obs_builder=Observation())
    for expected in log:
        actions = policy.act_many(list(range(10)), [env] * 10)
        assert [action.value for action in actions.values()] == expected.tolist()
        env.step(actions)
    assert env.dones["__all__"]
