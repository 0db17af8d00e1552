"""What we write, and the public files, read back without flatland-rl."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pytest

from shared_data import ECML, LADDER, needs_data
from tracks import as_data, passing_loop, train
from wayside.evaluate import evaluate
from wayside.player import load_player
from wayside_envs.errors import InputError
from wayside_envs.rail.domain import RAIL
from wayside_envs.rail.files import pickles
from wayside_envs.rail.files.reading import read_map, read_scenarios
from wayside_envs.rail.files.writing import write_played, write_scenario
from wayside_envs.rail.network import EAST
from wayside_envs.rail.scenario import Malfunctions, Scenario

LINE = passing_loop()
SMALL = Scenario.build("small", LINE, [train(LINE, (0, 1), EAST, (0, 18))], 60, [Malfunctions(0.1, 1, 5)])


def test_saved_actions_come_with_the_scenario_of_their_seed(tmp_path):
    [source] = RAIL.sources("small", None)
    evaluate(*load_player("rail/greedy"), [source], [3], save_actions=tmp_path)
    [actions] = tmp_path.glob("*.npy")
    assert as_data(read_scenarios(actions.with_suffix(".pkl"))[0]) == as_data(source.draw(3))


def test_the_scenario_as_played_replaces_only_its_own_kind(tmp_path):
    write_played(SMALL.redrawn(1), played := tmp_path / "played.pkl")
    write_played(SMALL, played)
    assert as_data(read_scenarios(played)[0]) == as_data(SMALL)

    write_scenario(SMALL, original := tmp_path / "original.pkl")
    whole = original.read_bytes()
    write_played(SMALL, original)
    assert original.read_bytes() == whole
    unseeded = whole.replace(b"np_random_state", b"no_random_state")
    for data, scenario in [(whole, SMALL.redrawn(1)), (unseeded, SMALL), (pickle.dumps([1]), SMALL), (b"x", SMALL)]:
        original.write_bytes(data)
        with pytest.raises(InputError, match=r"original\.pkl: the scenario as played would replace this file"):
            write_played(scenario, original)
        assert original.read_bytes() == data


@pytest.mark.parametrize(
    "generator", [np.random.RandomState(1), np.random.default_rng(1), np.random.SeedSequence(1), np.random.MT19937(1)]
)
def test_a_random_generator_in_place_of_the_seed_is_passed_over(generator, tmp_path):
    write_scenario(SMALL, path := tmp_path / "a.pkl")
    pair = pickle.dumps("random_seed", 3)[2:-1] + pickle.dumps(generator, 3)[2:-1]
    path.write_bytes(path.read_bytes()[:-1] + pair + pickle.SETITEM + pickle.STOP)
    assert pickles.decode(path.read_bytes())["random_seed"].name.startswith("numpy.random")
    assert as_data(read_scenarios(path)[0]) == as_data(SMALL)


def test_scheduled_breakdowns_survive_writing(tmp_path):
    scenario = replace(SMALL, malfunctions=(Malfunctions.scheduled(0, 5, 3), *SMALL.malfunctions))
    write_scenario(scenario, tmp_path / "a.pkl")
    assert as_data(read_scenarios(tmp_path / "a.pkl")[0]) == as_data(scenario)


def test_a_failed_write_leaves_things_as_they_were(tmp_path):
    path = tmp_path / "saved.pkl"
    write_scenario(SMALL, path)
    before = path.read_bytes()
    (scenario,) = read_scenarios(path)
    (tmp_path / "folder.pkl").mkdir()
    for source, target, message in [
        (Malfunctions(0.1, 1, 2, earliest=5), path, "no earliest step"),
        (Malfunctions(0.1, 1, 2, at_stops=True, block_index=5), path, "draws have begun"),
        (Malfunctions(0.1, 1, 2), tmp_path / "a.json", "must end in .pkl"),
        (Malfunctions(0.1, 1, 2), tmp_path / "folder.pkl", "cannot be written"),
    ]:
        with pytest.raises(InputError, match=message):
            write_scenario(replace(scenario, malfunctions=(source,)), target)
    assert path.read_bytes() == before
    assert sorted(entry.name for entry in tmp_path.iterdir()) == ["folder.pkl", "saved.pkl"]


@needs_data
def test_the_ladder_survives_writing(tmp_path):
    scenarios = read_scenarios(LADDER)
    assert [scenario.agent_count for scenario in scenarios] == [28, 62, 210, 532, 50, 118, 90, 300, 150, 532]
    for scenario in scenarios:
        write_scenario(scenario, tmp_path / f"{scenario.name}.pkl")
    assert list(map(as_data, read_scenarios(tmp_path))) == list(map(as_data, scenarios))


@needs_data
def test_the_drawing_agrees_with_its_pickle():
    drawn, saved, sample = read_scenarios(ECML)
    assert [drawn.name, saved.name, sample.name] == ["level_0_scenario_1"] * 2 + ["scene_sample_initial"]
    assert drawn.network is saved.network
    assert (drawn.agent_count, drawn.max_steps, drawn.malfunctions) == (2, 350, ())
    assert [drawn.train(0), drawn.train(1)] == [saved.train(0), saved.train(1)]
    assert [sample.train(index) for index in range(6)] == [saved.train(index) for index in range(6)]


@needs_data
def test_the_competitions_stations():
    listed = read_map(ECML / "level_0_scenario_1.pkl", ECML / "stations.pkl")
    assert (len(listed.stations), len(listed.level_free)) == (25, 35)
    assert listed.stations[1] == (((35, 81), (35, 82)), {"scene_1", "scene_4", "scene_5"}, "")

    drawn = read_map(ECML / "level_0_scenario_1.json")
    entries = json.loads((ECML / "level_0_scenario_1.json").read_text())["stations"]
    assert len(drawn.stations) == len({entry["id"] for entry in entries})
    assert drawn.stations[2] == listed.stations[2]

    inferred = read_map(LADDER / "3_level-2_scene_5_a-532.pkl")
    station_at = {cell: index for index, station in enumerate(listed.stations) for cell in station.platforms}
    matches = [{station_at[cell] for cell in station.platforms} for station in inferred.stations]
    assert all(len(match) == 1 for match in matches)
    assert len(set().union(*matches)) > 20
