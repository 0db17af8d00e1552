"""No choice can lead to a deadlock or a forced stop, and the choices that matter are there."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from shared_data import THOROUGH
from tracks import draw, passing_loop, play_out, simulator_for, train
from wayside_envs.contract import random_policy
from wayside_envs.rail.baselines import shortest_path
from wayside_envs.rail.domain import RAIL
from wayside_envs.rail.network import EAST, NOWHERE, WEST
from wayside_envs.rail.scenario import MAX_STEPS, Malfunctions, RandomState, Scenario, Stop, Train
from wayside_envs.rail.scene import DIVERT, DIVERT_AND_PUSH, KEEP, NONE, PAST, SKIP_STOP

LINE = passing_loop()
EPISODES = 10_000 if THOROUGH else 300
HEAVY = {
    "stations": (2, 12),
    "single_track": (0, 1),
    "networks": 200 if THOROUGH else 12,
    "trains": (2, 80),
    "line_length": (2, 6),
    "speeds": (1, 0.8, 0.6, 0.5),
    "malfunction_rate": (0.002, 0.02),
    "malfunction_duration": (1, 50),
    "departure_delay_rate": 0.1,
}


def heavy_scenarios(count):
    """With a step limit so late that only a deadlock could keep a train from its target."""
    sources = [RAIL.sources(HEAVY | {"period": period}, None)[0] for period in (None, (10, 100))]
    return (replace(sources[seed % 2].draw(seed), max_steps=MAX_STEPS) for seed in range(count))


def tangled_scenario(seed):
    """Symmetric switches, a balloon loop and dead ends, with origins, stops and targets anywhere at all."""
    network = draw(
        [(3, 0), (3, 4), (1, 4), (1, 9), (3, 9), (3, 13), (5, 13), (5, 16), (3, 16), (3, 12)],
        [(3, 0), (3, 4), (5, 4), (5, 9), (3, 9), (3, 11)],
        [(0, 6), (6, 6)],
        [(1, 5), (1, 6), (2, 6)],
        level_free=[(5, 6)],
    )
    rng = np.random.default_rng(seed)
    trains = []
    for _ in range(8):
        origin, *others = rng.integers(len(network.nodes), size=rng.integers(2, 6)).tolist()
        stops = [Stop((node,), *rng.integers(80, size=2).tolist()) for node in others[:-1]]
        target = Stop(tuple(network.nodes_in(tuple(network.places[others[-1], :2]))), 100)
        trains.append(Train((Stop((origin,), 0, int(rng.integers(20))), *stops, target)))
    hazards = [Malfunctions(0.02, 1, 10)]
    return Scenario.build("tangled", network, trains, 20_000, hazards, RandomState.draw(rng))


def play_randomly(scenarios, each_call=lambda simulator: None):
    simulator = simulator_for(scenarios, scenes=16)
    policy, rows, episodes = random_policy(simulator, 0), simulator.reset(), []
    while len(rows.scene):
        each_call(simulator)
        episodes += rows.episodes
        rows = simulator.step(policy(rows))
    return episodes


def check_order(simulator):
    """The rules that safety rests on, restated in plain Python."""
    for scene in simulator.scenes.values():
        visits, planned = scene.visits, set()
        for index, (at, berth) in enumerate(scene.journeys[["at", "berth"]].tolist()):
            node = scene.railway.trains["node"][index]
            assert (at == NONE) == (node == NOWHERE)
            if at != NONE:
                route = visits[berth + 1 : at + 1][::-1]
                assert (route["node"][0], route["enter"][0]) == (node, PAST)
                assert (np.diff(visits["enter"][berth : at + 1]) <= 0).all()
                assert (scene.railway.nodes["exits"][route["node"][:-1]] == route["node"][1:, None]).any(axis=1).all()
                planned |= set(range(berth + 1, at + 1))
        for block in np.flatnonzero(scene.first_visit != NONE):
            visit = scene.first_visit[block]
            while visit != NONE:
                planned.remove(visit)
                behind = visits["behind"][visit]
                if behind != NONE:
                    is_other = visits["train"][behind] != visits["train"][visit]
                    assert visits["enter"][behind] >= visits["enter"][visit - 1] + is_other
                assert scene.railway.nodes["block"][visits["node"][visit]] == block
                visit = behind
        assert not planned


def test_random_choices_under_heavy_malfunctions_bring_every_train_home():
    episodes = play_randomly(heavy_scenarios(EPISODES))
    assert len(episodes) == EPISODES
    assert {(episode.metrics["arrived"], episode.metrics["penalty_collision"]) for episode in episodes} == {(1, 0)}


def test_tangled_track_strands_no_train_and_forces_no_stop():
    episodes = play_randomly(map(tangled_scenario, range(EPISODES // 3)))
    assert {(e.metrics["penalty_not_arrived"], e.metrics["penalty_collision"]) for e in episodes} == {(0, 0)}
    assert np.mean([episode.metrics["arrived"] for episode in episodes]) > 0.9


@pytest.mark.parametrize("seed", range(4))
def test_the_order_of_visits_stays_acyclic(seed):
    small = RAIL.sources(HEAVY | {"stations": 3, "trains": 12, "period": 20}, None)[0]
    for scenario in (small.draw(seed), tangled_scenario(seed)):
        assert len(play_randomly([scenario], check_order)) == 1


def test_opposing_trains_meet_in_the_loop():
    trains = [train(LINE, (0, 1), EAST, (0, 18), arrival=21), train(LINE, (0, 18), WEST, (0, 1), arrival=19)]
    assert play_out(Scenario.build("meet", LINE, trains, 100), shortest_path)[0]["score"] == 1


def test_a_train_that_enters_at_speed_0_on_a_symmetric_switch_pulls_away():
    fork = draw([(1, 0), (1, 3), (0, 3), (0, 6)], [(1, 0), (1, 3), (2, 3), (2, 6)])
    standing = train(fork, (1, 3), EAST, (0, 5))._replace(first_speed=Fraction(0))
    result, _ = play_out(Scenario.build("fork", fork, [standing], 100), shortest_path)
    assert (result["arrived"], result["score"]) == (1, 1)


def test_stops_are_served_within_their_windows():
    stopping = train(LINE, (0, 1), EAST, (0, 18), [([(0, 9)], EAST, 10, 30)], arrival=38)
    assert play_out(Scenario.build("dwell", LINE, [stopping], 100), shortest_path)[0]["score"] == 1


def preferring(*actions):
    def baseline(simulator, seed):
        otherwise = shortest_path(simulator, seed)
        return lambda rows: np.select([rows.mask[:, action] for action in actions], actions, otherwise(rows))

    return baseline


def test_a_train_may_pass_one_that_stands_in_its_way():
    standing = train(LINE, (0, 2), EAST, (0, 18), [([(1, 9)], EAST, 100, 60)])
    trains = [standing, train(LINE, (0, 1), EAST, (0, 18), departure=12, arrival=32)]
    scenario = Scenario.build("pass", LINE, trains, 100)
    assert play_out(scenario, shortest_path)[0]["penalty_late"] > 0.1

    def pass_it(simulator, seed):
        divert, otherwise = preferring(DIVERT, DIVERT_AND_PUSH)(simulator, seed), shortest_path(simulator, seed)
        return lambda rows: np.where(rows.agent == 1, divert(rows), otherwise(rows))

    assert play_out(scenario, pass_it)[0]["score"] == 1


def test_a_train_may_leave_out_a_stop():
    stopping = train(LINE, (0, 1), EAST, (0, 18), [([(0, 4)], EAST, 10, 30)])
    result, _ = play_out(Scenario.build("skip", LINE, [stopping], 100), preferring(SKIP_STOP))
    assert (result["score"], result["arrived"]) == (0.5, 1)


def test_a_train_may_stay_off_the_map():
    scenario = Scenario.build("stay", LINE, [train(LINE, (0, 1), EAST, (0, 4))], 100)
    assert play_out(scenario, preferring(KEEP))[0]["penalty_cancelled"] == pytest.approx(5 * 4 / 100)
