"""Rules that are easy to get wrong: each with hand-worked numbers, and step by step beside the real Flatland."""

import numpy as np
import pytest

from tracks import Engine, draw, passing_loop, random_actions, train
from wayside_envs.rail.dynamics import play
from wayside_envs.rail.files.writing import write_scenario
from wayside_envs.rail.network import EAST, NORTH, SOUTH, WEST
from wayside_envs.rail.reward import metrics
from wayside_envs.rail.scenario import Malfunctions, RandomState, Scenario
from wayside_envs.rail.state import DONE, MOVING, PENALTIES, READY, STOPPED, Railway

LINE = passing_loop()


@pytest.fixture(params=["alone", pytest.param("beside Flatland", marks=pytest.mark.flatland)])
def start(request, tmp_path):
    def start(*trains, network=LINE, steps=200, rewards="ecml2026", **chance):
        write_scenario(Scenario.build("case", network, trains, steps, **chance), tmp_path / "case.pkl")
        if request.param == "alone":
            return Engine(tmp_path / "case.pkl", rewards)
        from flatland_twin import Twin

        return Twin(tmp_path / "case.pkl", rewards)

    return start


def drive(twin, *scripts):
    """A letter a step for each train: Nothing, Left, Forward, Right, Stop. The first step only makes it ready."""
    for letters in zip(*scripts, strict=True):
        twin.step(["NLFRS".index(letter) for letter in letters])
    return twin


def penalties(twin, index=0):
    return {name: value for name, value in zip(PENALTIES, twin.trains["penalties"][index], strict=True) if value}


def cell(twin, index=0):
    return tuple(twin.scenario.network.places[twin.trains["node"][index], :2])


def test_a_voluntary_stop_is_free(start):
    twin = drive(start(train(LINE, (0, 1), EAST, (0, 18))), "NFFSSF")
    assert cell(twin) == (0, 3)
    assert penalties(twin) == {}


@pytest.mark.parametrize(("rewards", "cost"), [("ecml2026", {"collision": -150}), ("default", {})])
def test_a_forced_stop_costs_250_times_the_speed_once(start, rewards, cost):
    trains = train(LINE, (0, 1), EAST, (0, 18), speed="3/5"), train(LINE, (0, 2), EAST, (0, 18))
    twin = drive(start(*trains, rewards=rewards), "NFFFFF", "NFSSSS")
    assert (cell(twin), twin.trains["state"][0]) == ((0, 1), STOPPED)
    assert (penalties(twin, 0), penalties(twin, 1)) == (cost, {})


@pytest.mark.parametrize("action", "FS")
def test_going_straight_on_or_braking_at_a_symmetric_switch_is_invalid(start, action):
    fork = draw([(2, 0), (2, 3), (0, 3)], [(2, 0), (2, 3), (4, 3)])
    twin = drive(start(train(fork, (2, 2), EAST, (0, 3)), network=fork), "NFF" + action)
    assert penalties(twin) == {"collision": -250}


def test_fractional_speeds_do_not_drift(start):
    long = draw([(0, 0), (0, 199)])
    twin = drive(start(train(long, (0, 1), EAST, (0, 198), speed="3/5"), network=long, steps=400), "NF" + "F" * 300)
    assert (cell(twin), twin.trains["distance"][0]) == ((0, 181), 0)


def test_of_two_trains_that_enter_one_cell_at_once_the_lower_number_wins(start):
    twin = drive(start(train(LINE, (0, 3), EAST, (0, 18)), train(LINE, (0, 3), WEST, (0, 1))), "NF", "NF")
    assert twin.trains["state"].tolist() == [MOVING, READY]


def test_trains_cannot_swap_places_and_those_behind_stop_too(start):
    trains = [train(LINE, (0, column), way, (0, 18)) for column, way in ((1, EAST), (2, EAST), (3, WEST))]
    twin = drive(start(*trains), "NFF", "NFF", "NFF")
    assert twin.trains["state"].tolist() == [STOPPED] * 3


def test_a_full_ring_of_trains_turns(start):
    ring = draw([(0, 0), (0, 1), (1, 1), (1, 0), (0, 0), (0, 1)], [(3, 0), (3, 1)])
    places = ((0, 0), NORTH), ((0, 1), EAST), ((1, 1), SOUTH), ((1, 0), WEST)
    twin = drive(start(*(train(ring, *place, (3, 0)) for place in places), network=ring), *["NFF"] * 4)
    assert [cell(twin, index) for index in range(4)] == [(0, 1), (1, 1), (1, 0), (0, 0)]


def test_a_train_turns_round_in_a_dead_end(start):
    twin = drive(start(train(LINE, (0, 18), EAST, (0, 17))), "NFFFF")
    assert twin.trains["state"][0] == DONE


@pytest.mark.parametrize(("level_free", "states"), [([(2, 2)], [MOVING, MOVING]), ([], [MOVING, STOPPED])])
def test_a_level_free_crossing_holds_two_trains(start, level_free, states):
    cross = draw([(2, 0), (2, 4)], [(0, 2), (4, 2)], level_free=level_free)
    trains = train(cross, (2, 1), EAST, (2, 4)), train(cross, (1, 2), SOUTH, (4, 2))
    assert drive(start(*trains, network=cross), "NFF", "NFF").trains["state"].tolist() == states


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("NFFFFFFFF", {"stop_missed": -50}),  # passes through
        ("NFFFFSFFFF", {"stop_late": -1, "stop_early": -1.5}),  # at (0, 9) from step 5 to 7
        ("NFFFFSSSSFFFF", {"stop_late": -1}),  # dwelling is one arrival
        ("NFFRFFSFFFFF", {"stop_late": -1.5, "stop_early": -1}),  # the other platform, from step 6 to 8
    ],
)
def test_a_stop_is_served_by_halting_at_any_platform(start, script, expected):
    twin = drive(start(train(LINE, (0, 6), EAST, (0, 13), [([(0, 9), (1, 9)], EAST, 3, 10)])), script)
    assert twin.over
    assert penalties(twin) == expected


@pytest.mark.parametrize(("second_way", "expected"), [("R", {"stop_late": -0.5 * (42 - 3)}), ("F", {})])
def test_only_a_platform_with_a_halt_supplies_the_time_window(start, second_way, expected):
    """The train passes (0, 9) on time, turns at both ends of the line, and halts when it comes by again."""
    far_away = draw([(0, 0), (0, 19)], [(0, 6), (0, 7), (1, 7), (1, 12), (0, 12), (0, 13)], [(3, 0), (3, 1)])
    shuttle = train(far_away, (0, 8), EAST, (3, 0), [([(0, 9), (1, 9)], EAST, 3, 0)])
    script = "NF" + "F" * 37 + second_way + ("FFS" if second_way == "R" else "FS")
    twin = drive(start(shuttle, network=far_away, steps=len(script)), script)
    assert cell(twin) == ((1, 9) if second_way == "R" else (0, 9))
    assert penalties(twin) == {"not_arrived": -100} | expected


def test_arriving_on_the_last_step_is_penalised_once(start):
    twin = drive(start(train(LINE, (0, 1), EAST, (0, 4), arrival=2), steps=5), "NFFFF")
    assert penalties(twin) == {"late": -3}
    assert metrics(twin.railway)["score"] == pytest.approx(1 - 3 / 5)


def test_a_train_ends_on_touching_its_target_with_stops_unserved(start):
    twin = drive(start(train(LINE, (0, 1), EAST, (0, 3), [([(0, 9)], EAST, 50, 0)])), "NFFF")
    assert twin.over
    assert penalties(twin) == {"stop_missed": -50}


def test_a_cancelled_train_costs_five_times_its_running_time_up_to_the_cap(start):
    twin = drive(start(train(LINE, (0, 1), EAST, (0, 4), speed="3/5"), steps=10), "N" * 10)
    assert penalties(twin) == {"cancelled": -5 * 7}
    assert metrics(twin.railway)["score"] == 0


@pytest.mark.parametrize("heading", [NORTH, SOUTH])
@pytest.mark.parametrize("origin", [(0, 3), (1, 3)])
def test_a_train_that_starts_across_the_track_or_off_it_never_enters_and_blocks_nobody(start, origin, heading):
    network = LINE.with_origins([(origin, heading)])
    stuck = train(network, origin, heading, (0, 3), [([(0, 9)], EAST, 50, 0)])
    script = "NFLRSFFF"
    twin = drive(start(stuck, train(LINE, (0, 1), EAST, (0, 5)), network=network, steps=8), script, "NFFFFFFF")
    assert twin.trains["state"].tolist() == [READY, DONE]
    assert (penalties(twin, 0), penalties(twin, 1)) == ({"stop_missed": -50}, {})


@pytest.mark.parametrize("seed", range(12))
def test_crowded_track_with_heavy_malfunctions(start, seed):
    rng = np.random.default_rng(seed)
    trains = []
    for _ in range(6):
        origin, target, stop = ((0, int(column)) for column in rng.integers(1, 19, 3))
        stops = [([stop, (1, 9)], way, *rng.integers(60, size=2).tolist()) for way in (EAST, WEST)]
        speed, departure = rng.choice(["1", "4/5", "3/5", "1/2"]), int(rng.integers(100))
        trains.append(train(LINE, origin, rng.choice([EAST, WEST]), target, stops, departure, 60, speed))
    trains[0] = trains[0]._replace(first_speed=trains[0].top_speed * (seed % 2) / 2)
    block = {"block_state": RandomState.draw(rng), "block_index": 999_500} if seed % 3 == 0 else {}
    hazards = [Malfunctions(0.2, 2, 5, at_stops=True, earliest=seed), Malfunctions(0.05, 0, seed, **block)]
    twin = start(*trains, malfunctions=hazards[:: 1 if seed % 4 else -1], random_state=RandomState.draw(rng))
    assert twin.run(random_actions(seed, (0.1, 0.2, 0.3, 0.2, 0.2))).over


@pytest.mark.parametrize("actions", [np.zeros((1, 2), np.int8), np.full((1, 1), 5, np.int8)])
def test_bad_actions_are_refused(actions):
    railway = Railway.start(Scenario.build("case", LINE, [train(LINE, (0, 1), EAST, (0, 4))], 10), "default")
    with pytest.raises(ValueError, match="a column for each train"):
        play(railway, actions)
