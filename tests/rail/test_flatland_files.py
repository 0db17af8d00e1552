"""Our reader and writer against flatland-rl's own loading and playing."""

import copy
import pickle
import subprocess
import sys
import zipfile
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from tracks import NO_FLATLAND, as_data, plain_state

pytest.importorskip("flatland", reason=NO_FLATLAND)

from flatland.core.effects_generator import EffectsGenerator, MultiEffectsGeneratorWrapped
from flatland.envs.line_generators import sparse_line_generator
from flatland.envs.malfunction_effects_generators import (
    ConditionalMalfunctionEffectsGenerator,
    IntermediateStopMalfunctionEffectsGenerator,
    MalfunctionEffectsGenerator,
)
from flatland.envs.malfunction_generators import MalfunctionParameters, MalfunctionProcessData, ParamMalfunctionGen
from flatland.envs.observations import TreeObsForRailEnv
from flatland.envs.persistence import RailEnvPersister
from flatland.envs.predictions import ShortestPathPredictorForRailEnv
from flatland.envs.rail_env import RailEnv
from flatland.envs.rail_generators import sparse_rail_generator
from flatland.envs.rail_trainrun_data_structures import Waypoint
from flatland.envs.step_utils.speed_counter import SpeedCounter, _pseudo_fractional
from flatland.envs.step_utils.states import TrainState

from shared_data import CURRICULUM, ECML, LADDER, needs_data
from wayside_envs.errors import InputError
from wayside_envs.rail.files import values
from wayside_envs.rail.files.reading import read_map, read_scenarios
from wayside_envs.rail.files.writing import write_scenario

pytestmark = pytest.mark.flatland


def generate(seed, **settings):
    env = RailEnv(
        width=30,
        height=30,
        number_of_agents=5,
        rail_generator=sparse_rail_generator(max_num_cities=3, max_rail_pairs_in_city=2, p_level_free=1.0),
        line_generator=sparse_line_generator({1.0: 0.25, 0.6: 0.25, 0.33: 0.25, 0.25: 0.25}, line_length=3),
        malfunction_generator=ParamMalfunctionGen(MalfunctionParameters(0.02, 2, 6)),
        effects_generator=IntermediateStopMalfunctionEffectsGenerator(0.3, 1, 4, 7),
        **settings,
    )
    env.reset(random_seed=seed)
    return env


@pytest.fixture(scope="module")
def generated():
    return RailEnvPersister.get_full_state(generate(1))


@pytest.fixture
def state(generated):
    return copy.deepcopy(generated)


@pytest.fixture
def save(tmp_path):
    def save(content, name="saved.pkl", protocol=None):
        (tmp_path / name).write_bytes(pickle.dumps(content, protocol))
        return tmp_path / name

    return save


def flatlands(env):
    def stops(agent):
        windows = zip(agent.waypoints, agent.waypoints_latest_arrival, agent.waypoints_earliest_departure, strict=False)
        yield {agent.initial_configuration}, 0, agent.earliest_departure
        for group, arrival, departure in list(windows)[1:-1]:
            places = {(point.position, point.direction) for point in group if point.direction is not None}
            yield set(filter(env.rail.is_valid_configuration, places)), arrival, departure
        yield agent.targets, agent.latest_arrival, 0

    def generators(effect):
        unconditional = None, False, False, None
        if isinstance(effect, MultiEffectsGeneratorWrapped):
            for part in effect.effects_generators:
                yield from generators(part)
        elif isinstance(effect, IntermediateStopMalfunctionEffectsGenerator):
            yield *effect._malfunction_generator.MFP, True, effect._earliest_condition or 0, None, 0, *unconditional
        elif isinstance(effect, MalfunctionEffectsGenerator):
            source = effect.malfunction_generator
            block = source._cached_random_state
            yield *source.MFP, False, 0, plain_state(block and block[1:]), source._rand_idx, *unconditional

    return {
        "grid": env.rail.grid.tolist(),
        "level_free": set(env.resource_map.level_free_positions),
        "steps": env._max_episode_steps,
        "speeds": [(agent.speed_counter.max_speed, agent.speed_counter.speed) for agent in env.agents],
        "stops": [list(stops(agent)) for agent in env.agents],
        "malfunctions": list(generators(env.effects_generator)),
        "random": plain_state(env.np_random.get_state()[1:]),
    }


def read_like_flatland(path):
    (scenario,) = read_scenarios(path)
    assert as_data(scenario) == flatlands(RailEnvPersister.load_new(path)[0])
    return scenario


def play(path, steps):
    env, _ = RailEnvPersister.load_new(path)
    rng = np.random.default_rng(0)
    history = []
    while len(history) < steps and not env.dones["__all__"]:
        actions = rng.choice(5, len(env.agents), p=[0.05, 0.1, 0.55, 0.1, 0.2])
        _, rewards, _, info = env.step(dict(enumerate(actions.tolist())))
        history.append(([(a.current_configuration, a.state) for a in env.agents], dict(rewards), info["malfunction"]))
    return history


@pytest.mark.parametrize("seed", range(3))
def test_generated_maps_read_as_flatland_loads_them(seed, tmp_path):
    observations = TreeObsForRailEnv(2, ShortestPathPredictorForRailEnv())
    env = generate(seed, obs_builder_object=observations)
    RailEnvPersister.save(env, tmp_path / "a.b.pkl", save_distance_maps=True)
    scenario = read_like_flatland(tmp_path / "a.b.pkl")
    assert scenario.name == "a.b"
    assert [source.at_stops for source in scenario.malfunctions] == [True, False]


def test_a_file_saved_after_an_earlier_episode_keeps_its_block_of_draws(tmp_path):
    env = generate(2, record_steps=True)
    for _ in range(12):
        env.step(dict.fromkeys(range(5), 2))
    env.agents[0].speed_counter.step(Fraction(0))
    env.reset(False, False)
    RailEnvPersister.save(env, tmp_path / "again.pkl")
    scenario = read_like_flatland(tmp_path / "again.pkl")
    assert scenario.malfunctions[1].block_index == 60
    assert scenario.malfunctions[1].block_state is not None
    assert scenario.train(0).first_speed == 0

    write_scenario(scenario, tmp_path / "ours.pkl")
    assert play(tmp_path / "ours.pkl", 100) == play(tmp_path / "again.pkl", 100)


@pytest.mark.parametrize("protocol", [3, 4, 5])
def test_numpy_values_in_every_protocol(state, save, protocol):
    state["grid"] = np.asfortranarray(state["grid"], ">u2")
    state["max_episode_steps"] = np.int16(77)
    agent = state["agents"][0]
    state["agents"][0] = agent._replace(initial_position=tuple(np.int32(agent.initial_position)))
    state["np_random_state"] = np.random.RandomState(3).get_state()
    assert read_like_flatland(save(state, protocol=protocol)).max_steps == 77


def test_random_states_as_objects_and_mappings(state, save):
    state["random_seed"] = np.random.RandomState(4)
    state["np_random_state"] = np.random.RandomState(3).get_state(legacy=False)
    read_like_flatland(save(state))


def test_both_of_numpys_module_names(state, save):
    state["grid"], state["max_episode_steps"] = np.array(state["grid"]), np.int64(77)
    path = save(state, protocol=3)
    expected = as_data(read_like_flatland(path))
    data = path.read_bytes()
    old, new = (b"numpy.core", b"numpy._core") if b"numpy.core" in data else (b"numpy._core", b"numpy.core")
    path.write_bytes(data.replace(old, new))
    assert path.read_bytes() != data
    assert as_data(read_scenarios(path)[0]) == expected


def test_waypoints_follow_flatlands_rules(state, save):
    a, b, c, d, _ = state["agents"]
    elsewhere = b.waypoints[0][0]
    a.waypoints[-1] = [elsewhere, Waypoint(a.waypoints[-1][0].position, None)]
    b.waypoints[1] += [Waypoint((0, 0), 1), Waypoint((-1, 99), 1), Waypoint(elsewhere.position, None)]
    b.waypoints[-1] = [a.waypoints[0][0], Waypoint((0, 0), 1)]
    c.waypoints[1] = c.waypoints[1][0]
    state["agents"][2] = c._replace(earliest_departure=3, latest_arrival=41)
    no_waypoints = dict.fromkeys(["waypoints", "waypoints_earliest_departure", "waypoints_latest_arrival"])
    state["agents"][3] = d._replace(targets=elsewhere.position, **no_waypoints)
    state["agents"][4] = state["agents"][4]._replace(speed_counter=SpeedCounter(0.25, 0.8), **no_waypoints)
    scenario = read_like_flatland(save(state))
    assert scenario.train(0).stops[-1].platforms == tuple(scenario.network.nodes_in(elsewhere.position))
    assert scenario.train(4)[1:] == (Fraction(4, 5), Fraction(1, 4))


def test_speeds_follow_flatlands_rule():
    for speed in [*(n / 1000 for n in range(1001)), *np.random.default_rng(0).random(500).tolist(), 1 / 3, 2 / 3]:
        assert values.speed(speed, "the speed") == _pseudo_fractional(speed)


@pytest.mark.parametrize(
    ("legacy", "count"),
    [((0.1, 2, 3), 1), ((0.0, 0, 0), 1), ((np.float64(0.1), 2, 3), 1), ((1, 2, 3), 0), ((0.1, np.int64(2), 3), 0)],
)
def test_the_legacy_malfunction_key(state, save, legacy, count):
    del state["effects_generator"]
    state["malfunction"] = MalfunctionProcessData(*legacy)
    state["malfunction_cached_random_state"] = np.random.RandomState(5).get_state()
    state["malfunction_rand_idx"] = 9
    assert len(read_like_flatland(save(state)).malfunctions) == count


def test_nested_generators_keep_their_order(state, save):
    breakdowns = MalfunctionEffectsGenerator(ParamMalfunctionGen(MalfunctionParameters(0.5, 1, 2)))
    inner = MultiEffectsGeneratorWrapped(MalfunctionEffectsGenerator(), EffectsGenerator(), breakdowns)
    outer = MultiEffectsGeneratorWrapped(inner, IntermediateStopMalfunctionEffectsGenerator(0.25, 1, 1, None))
    state["effects_generator"] = outer.__getstate__()
    assert [source.rate for source in read_like_flatland(save(state)).malfunctions] == [0, 0.5, 0.25]


def with_first_agent(**fields):
    return lambda state: state["agents"].__setitem__(0, state["agents"][0]._replace(**fields))


CONDITIONAL = ConditionalMalfunctionEffectsGenerator(0.1, 1, 2, condition=lambda agent, step: True).__getstate__()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s: s.update(effects_generator=CONDITIONAL), "the breakdown condition .* is code"),
        (lambda s: s.update(effects_generator={"cls": "mine.Weather"}), "'mine.Weather' is not modelled"),
        (lambda s: s["effects_generator"]["specs"]["args"][0]["specs"]["kwargs"].update(most=1), "'most' is not"),
        (lambda s: s.update(effects_generator=None, malfunction_cached_rand=np.ones(9)), "malfunction_cached_rand"),
        (lambda s: s.update(elapsed_steps=10**6), "the number of steps taken is"),
        (lambda s: s["dones"].update({"__all__": True}), "after the end of its episode"),
        (lambda s: s.update(max_episode_steps=None), "no step limit"),
        (lambda s: s.update(agents_static=[]), "agents_static"),
        (lambda s: s.update(level_free_positions=[[1, 2]]), "must be tuples"),
        (lambda s: s.update(np_random_state=("PCG64", 1, 2)), "np_random_state is not"),
        (lambda s: s.pop("grid"), "graph environments"),
        (lambda s: s["agents"][1].state_machine.set_state(TrainState.MOVING), "train 1: its state and its position"),
        (lambda s: s["agents"].reverse(), "handle"),
        (with_first_agent(position=(1, 1), direction=0), "train 0: its state and its position"),
        (with_first_agent(initial_position="node-1"), "graph environments"),
        (with_first_agent(initial_position=(0, 0)), "first waypoint"),
        (with_first_agent(waypoints=None, targets=(0, 0)), "train 0: the target is not on the track"),
    ],
)
def test_what_is_not_modelled_is_refused_by_name(state, save, change, message):
    change(state)
    with pytest.raises(InputError, match=rf"saved\.pkl: .*{message}"):
        read_scenarios(save(state))


def test_flatland_plays_what_we_write(state, save, tmp_path):
    state["level_free_positions"] = {(3, 4)}
    original = save(state)
    (scenario,) = read_scenarios(original)
    write_scenario(scenario, tmp_path / "ours.pkl")
    assert as_data(read_like_flatland(tmp_path / "ours.pkl")) == as_data(scenario)
    history = play(tmp_path / "ours.pkl", 1000)
    assert history == play(original, 1000)
    assert any(any(counters.values()) for *_, counters in history)

    write_scenario(replace(scenario, malfunctions=()), tmp_path / "ours.pkl")
    assert read_like_flatland(tmp_path / "ours.pkl").malfunctions == ()


def test_reading_and_writing_import_no_flatland(state, save):
    script = """if True:
        import sys
        from pathlib import Path
        from wayside_envs.rail.files import reading, writing
        path = Path(sys.argv[1])
        writing.write_scenario(reading.read_scenarios(path)[0], path)
        reading.read_map(path)
        assert not any(name.startswith("flatland") for name in sys.modules)
    """
    subprocess.run([sys.executable, "-c", script, save(state)], check=True, timeout=120)


def test_stations_come_from_stations_links_or_else_the_trains(state, save):
    saved = state["stations_links"].stations.values()
    listed = [tuple(point.node for point in station.stopping_points) for station in saved]
    assert [station.platforms for station in read_map(save(state)).stations] == listed

    del state["stations_links"]
    state["elapsed_steps"] = 5
    inferred = [set(station.platforms) for station in read_map(save(state)).stations]
    used = {point.position for agent in state["agents"] for group in agent.waypoints for point in group}
    assert set().union(*inferred) == used
    assert all(any(station <= set(platforms) for platforms in listed) for station in inferred)


@needs_data
@pytest.mark.parametrize("path", [ECML / "level_0_scenario_1.pkl", LADDER / "0_level-0_scene_5_a-28.pkl"])
def test_competition_files_read_as_flatland_loads_them(path):
    read_like_flatland(path)


@needs_data
def test_the_curriculum(tmp_path):
    scenarios = read_scenarios(CURRICULUM)
    assert [int(scenario.name[:2]) for scenario in scenarios] == list(range(27))
    assert len({id(scenario.network) for scenario in scenarios}) == 1
    for scenario in scenarios[2::12]:
        with zipfile.ZipFile(CURRICULUM) as archive:
            path = archive.extract(f"example_curriculum/{scenario.name}.pkl", tmp_path)
        assert as_data(scenario) == flatlands(RailEnvPersister.load_new(path)[0])
