"""No policy can breach the controller. The checks read only the log of the lights and the links' timings."""

from itertools import groupby, pairwise
from pathlib import Path

import numpy as np
import pytest

from crossings import crossroads, play, play_out, scenario, start
from shared_data import THOROUGH
from wayside.player import load_player
from wayside_envs.contract import CHOOSING, Rows, random_policy
from wayside_envs.signals.baselines import fixed_time, max_pressure
from wayside_envs.signals.control import ALL_STOP, AMBER, GIVE_WAY, RED
from wayside_envs.signals.domain import SIGNALS
from wayside_envs.signals.observation import phase_feature
from wayside_envs.signals.scenario import WALKER

NORTH, EAST = [0, 2], [1, 3]
JUNCTIONS = {
    "rows": 1,
    "columns": [1, 2],
    "spacing": [60, 300],
    "lanes": [1, 3],
    "pockets": [0, 1],
    "irregularity": [0, 1],
    "phasing": ["permissive", "lagging", "protected", "split", "leading", "dual"],
    "load": [0.2, 1.2],
    "min_green": [4, 8],
    "yellow": [3, 5],
    "all_red": [0, 3],
    "crossings": 0.6,
    "exclusive": 0.3,
    "pedestrians": [10, 400],
    "emergencies": 0.02,
    "detectors": 0.3,
    "networks": 1000,
    "steps": 120,
}
JOINED = JUNCTIONS | {
    "columns": 2,
    "spacing": [30, 90],
    "joined": 1,
    "phasing": ["permissive", "lagging"],
    "all_red": 0,
}


def stubborn(simulator, seed):
    """Never changes unless it must."""
    return lambda rows: np.where(rows.mask, phase_feature(rows.observation, "current"), -1).argmax(axis=1)


def spiteful(simulator, seed):
    """Serves whoever has waited least."""
    return lambda rows: np.where(rows.mask, phase_feature(rows.observation, "red_for"), np.inf).argmin(axis=1)


def first_release(simulator, seed):
    return load_player(Path(__file__).parents[1] / "stored" / "signals-1").factory(simulator, seed)


def runs(lights):
    """Each colour of one link, with its start and its end."""
    found, time = [], 0
    for colour, seconds in groupby(np.minimum(lights, GIVE_WAY).tolist()):
        found.append((colour, time, time := time + len([*seconds])))
    return found


def check_lights(network, shown):
    is_green = shown >= GIVE_WAY
    for number, link in enumerate(network.links):
        foes = network.rivals["other"][(network.rivals["link"] == number) & network.rivals["is_foe"]]
        own = runs(shown[:, number])
        for (colour, since, end), (following, _, _) in pairwise(own):
            if colour == GIVE_WAY:
                assert end - since >= link["min_green"] or since == 0
                assert following == (RED if link["is_walk"] else AMBER)
                assert not is_green[since : end + link["clearance"], foes].any()
            if colour == AMBER:
                assert (end - since, following) == (link["yellow"], RED)


def longest_kerb_wait(given, shown):
    waits = [np.append(shown[time:, link] >= GIVE_WAY, True).argmax() for time, link in given.walkers.tolist()]
    return max(waits, default=0)


@pytest.mark.parametrize(
    ("policy", "interval"), [(random_policy, 1), (random_policy, 10), (stubborn, 2), (spiteful, 2), (first_release, 5)]
)
def test_every_timing_and_bound_holds_whatever_the_policy(policy, interval):
    single, joined = (SIGNALS.sources(settings, SIGNALS.options())[0] for settings in (JUNCTIONS, JOINED))
    scenarios = [(single if seed % 4 else joined).draw(seed) for seed in range(500 if THOROUGH else 40)]
    simulator, results = play_out(policy, *scenarios, interval=interval)
    for number, (given, metrics) in enumerate(zip(scenarios, results, strict=True)):
        shown, links = simulator.scenes[number].shown, given.network.links
        check_lights(given.network, shown)
        turn = links["min_green"].max() + links["clearance"].max() + interval + 1
        bound = given.network.intersections["max_red"].max()
        longest = max(metrics["longest_red"], longest_kerb_wait(given, shown))
        assert longest <= bound or (
            interval > 2 and longest <= (given.network.intersections["phases"].max() + 1) * turn
        )
    assert max(metrics["longest_red"] for metrics in results) > 60


@pytest.mark.parametrize("policy", [random_policy, stubborn, spiteful])
def test_pedestrians_wait_no_longer_on_average_than_under_the_plan(policy):
    (source,) = SIGNALS.sources(JUNCTIONS | {"crossings": 1, "pedestrians": [60, 400], "steps": 240}, SIGNALS.options())
    scenarios = [source.draw(seed) for seed in range(100 if THOROUGH else 12)]
    waits, planned = ([metrics["pedestrian_wait"] for metrics in play(own, *scenarios)] for own in (policy, fixed_time))
    assert 0 < max(np.divide(waits, planned)) <= 1


def lights(policy, given, **options):
    simulator, _ = play_out(policy, given, **options)
    return [runs(own) for own in simulator.scenes[0].shown.T]


def eager(simulator, seed):
    """Changes whenever it may."""
    return lambda rows: np.where(rows.mask, phase_feature(rows.observation, "current"), 2).argmin(axis=1)


def test_a_change_loses_no_second_although_the_sensors_are_read_less_often():
    trips = [(0, NORTH), (0, EAST)] * 60
    north, east = lights(eager, scenario(crossroads(100, timing=(4, 6, 5)), trips, 6))
    assert north[:4] == [(AMBER, 0, 4), (RED, 4, 17), (GIVE_WAY, 17, 22), (AMBER, 22, 26)]
    assert east[:4] == [(RED, 0, 6), (GIVE_WAY, 6, 11), (AMBER, 11, 15), (RED, 15, 28)]


def test_a_crossing_is_green_only_on_demand_and_vehicles_keep_theirs_while_it_clears():
    roads = crossroads(100, walk=(1, 11, 20))
    given = scenario(roads, [(21, EAST)], 6, walkers=np.array([(19, 2)], WALKER))
    north, east, crossing = lights(max_pressure, given)
    assert [run for run in crossing if run[0] == GIVE_WAY][-1:] == [(GIVE_WAY, 20, 27)]
    assert (north[1], east[1][:2]) == ((AMBER, 35, 38), (GIVE_WAY, 38))


def test_an_agent_gets_a_row_only_with_a_real_choice():
    simulator, rows = start(scenario(crossroads(), [(100, EAST)], 30), protocol="controller")
    steps = [rows]
    while not rows.episodes:
        steps.append(rows := simulator.step(max_pressure(simulator, 0)(rows)))
    rows = Rows.concatenate(steps)
    assert (rows.mask[rows.status == CHOOSING].sum(axis=1) == 2).all() and not rows.mask[:, ALL_STOP].any()
    # The car calls from 200 m, which it reaches after 8 s.
    assert rows.elapsed[1] in (108, 110) and rows.elapsed.sum() == 300 and len(steps) < 12
