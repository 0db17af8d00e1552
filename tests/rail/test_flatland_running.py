"""Episodes that have begun, conditional breakdowns and a changing map, against flatland-rl."""

import numpy as np
import pytest

from tracks import NO_FLATLAND, play_out, random_actions, scripted

pytest.importorskip("flatland", reason=NO_FLATLAND)

from flatland.core.effects_generator import EffectsGenerator
from flatland.envs.malfunction_effects_generators import ConditionalMalfunctionEffectsGenerator, on_map_state_condition
from flatland.envs.persistence import RailEnvPersister

from flatland_twin import Twin
from wayside_envs.rail.domain import RAIL
from wayside_envs.rail.files.writing import write_scenario
from wayside_envs.rail.reward import metrics
from wayside_envs.rail.state import DONE
from wayside_flatland.policy import Observation, Policy

pytestmark = pytest.mark.flatland

BUSY = {"stations": 4, "networks": 1, "trains": 14, "speeds": (1, 0.6, 0.5), "line_length": [2, 3]}


def saved(seed, folder, **changes):
    write_scenario(RAIL.sources(BUSY | changes, None)[0].draw(seed), folder / "start.pkl")
    return folder / "start.pkl"


def play_live(policy, env):
    log = []
    while not env.dones["__all__"]:
        actions = policy.act_many(env.get_agent_handles(), [env] * len(env.agents))
        env.step(actions)
        log.append([action.value for action in actions.values()])
    return np.array(log)


@pytest.mark.parametrize(
    ("seed", "name", "control"),
    [(0, "greedy", "interlocking"), (1, "planner", "interlocking"), (2, "greedy", "flatland")],
)
def test_a_file_saved_in_mid_episode_plays_on_as_in_flatland(seed, name, control, tmp_path):
    before = Twin(saved(seed, tmp_path, malfunction_rate=0.005, departure_delay_rate=0.1))
    log = play_out(before.scenario, RAIL.baselines["shortest-path"])[1]
    while not (before.trains["state"] == DONE).any() or (before.trains["node"] >= 0).sum() < 4:
        before.step(log[before.now])
    RailEnvPersister.save(before.flatland, path := tmp_path / "running.pkl")

    twin = Twin(path)
    assert twin.now == before.now
    result, log = play_out(twin.scenario, RAIL.baselines[name], control=control)
    write_scenario(twin.scenario, tmp_path / "ours.pkl")
    for same in (twin, Twin(tmp_path / "ours.pkl")):
        assert metrics(same.run(scripted(log)).railway).items() <= result.items()
    env, _ = RailEnvPersister.load_new(str(path), obs_builder=Observation())
    assert (play_live(Policy(f"rail/{name}", options={"control": control}), env) == log[before.now :]).all()


@pytest.mark.parametrize(
    ("condition", "most"), [(None, 150), (on_map_state_condition, None), (on_map_state_condition, 3)]
)
def test_conditional_breakdowns_equal_flatlands(condition, most, tmp_path):
    effect = ConditionalMalfunctionEffectsGenerator(0.03, 2, 9, 10, most, condition)
    env, _ = RailEnvPersister.load_new(str(saved(0, tmp_path)), effects_generator=effect)
    RailEnvPersister.save(env, tmp_path / "conditional.pkl")
    twin = Twin(tmp_path / "conditional.pkl")
    twin.run(scripted(play_out(twin.scenario, RAIL.baselines["greedy"])[1]))
    count = sum(agent.malfunction_handler.num_malfunctions for agent in twin.flatland.agents)
    assert count == most if most else count > 3
    write_scenario(twin.scenario, tmp_path / "ours.pkl")
    Twin(tmp_path / "ours.pkl").run(random_actions(0), 100)


class Works(EffectsGenerator):
    """Takes away the track under one moving train and ahead of the others, and puts it back 25 steps later."""

    def __init__(self, hook):
        super().__init__()
        self.removed, self.until = {}, None
        setattr(self, hook, self.change)

    def change(self, env, *args, **kwargs):
        moving = [agent.current_configuration for agent in env.agents if agent.state.name == "MOVING"]
        if self.until is None and len(moving) >= 3:
            ahead = [next(iter(env.rail.get_successor_configurations(place))) for place in moving[1:]]
            self.removed = {cell: env.rail.grid[cell] for cell, _ in [moving[0], *ahead]}
            self.until = env._elapsed_steps + 25
        for cell, code in self.removed.items():
            env.rail.grid[cell] = code * (env._elapsed_steps >= self.until)
        env.rail._reset_cache()
        return env


@pytest.mark.filterwarnings("ignore:.*not valid on the grid")
@pytest.mark.parametrize("hook", ["on_episode_step_start", "on_episode_step_end"])
@pytest.mark.parametrize("name", ["greedy", "planner"])
def test_a_live_policy_plays_on_when_track_is_taken_away(name, hook, tmp_path):
    path, works = saved(3, tmp_path, travel_factor=2.5), Works(hook)
    env, _ = RailEnvPersister.load_new(str(path), obs_builder=Observation(), effects_generator=works)
    play_live(Policy(f"rail/{name}"), env)
    assert len(works.removed) >= 3 and all(agent.state == DONE for agent in env.agents)
