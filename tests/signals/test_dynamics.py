"""The traffic rules, against numbers worked by hand, and invariants on generated towns."""

from dataclasses import replace

import numpy as np
import pytest

from crossings import ACROSS, SPEED, crossed, crossroads, hold, network, play, scenario, start
from wayside_envs.contract import CHOOSING, CUT_OFF, random_policy
from wayside_envs.signals.baselines import fixed_time, max_pressure
from wayside_envs.signals.control import ALL_STOP, OVERRIDE
from wayside_envs.signals.domain import SIGNALS
from wayside_envs.signals.generators.source import SUBLANE_TRAFFIC
from wayside_envs.signals.rows import PENALTIES
from wayside_envs.signals.scenario import BIKE, BUS, CAR, NONE, OBSTRUCTION, RIVAL, STOP, TRUCK, WALKER

NORTH, EAST = [0, 2], [1, 3]
ODD_TOWNS = {
    "rows": [1, 3],
    "columns": [1, 3],
    "spacing": [30, 300],
    "lanes": [1, 4],
    "speed": [6, 25],
    "pockets": [0, 1],
    "irregularity": [0.5, 1],
    "phasing": ["permissive", "lagging", "protected", "split", "leading", "dual"],
    "load": [0.3, 1.5],
    "bikes": [0, 0.5],
    "trucks": [0, 0.3],
    "compliance": [0.3, 1],
    "obstructions": [0, 0.05],
    "emergencies": 0.02,
    "noise": [0, 0.3],
    "buses": [0, 0.1],
    "crossings": [0, 1],
    "steps": 40,
}


def towns(count, **changes):
    (source,) = SIGNALS.sources(ODD_TOWNS | changes, SIGNALS.options())
    return [source.draw(seed) for seed in range(count)]


def clearing_rate(kind, **changes):
    """Vehicles a second that leave a long queue."""
    counts = []
    for seed in range(4):
        simulator, _ = start(scenario(crossroads(1000), [(0, NORTH)] * 400, 80, kind, seed=seed, **changes))
        hold(simulator, 1, 60)
        hold(simulator, 0, 1)
        before = crossed(simulator)
        hold(simulator, 0, 6)
        counts.append(crossed(simulator) - before)
    return np.mean(counts) / 60


def test_a_lone_car_takes_the_links_travel_time_and_loses_only_its_dawdling():
    simulator, _ = start(scenario(crossroads(1000), [(0, NORTH)], 10))
    hold(simulator, 0, 7)
    assert crossed(simulator) == 0
    hold(simulator, 0, 1)
    assert crossed(simulator) == 1
    metrics = hold(simulator, 0, 2).episodes[0].metrics
    # Dawdling takes a quarter of 2.6 m/s on average.
    assert metrics["delay"] == pytest.approx((1100 + ACROSS) * (1 / (SPEED - 0.65) - 1 / SPEED), rel=0.2)
    assert (metrics["arrived"], metrics["delay_standing"]) == (1, 0)


def test_queues_clear_at_the_rates_of_their_kinds():
    bikes, cars, trucks = map(clearing_rate, (BIKE, CAR, TRUCK))
    assert 1700 < 3600 * cars < 2000
    assert (bikes / cars, trucks / cars) == pytest.approx((1.4, 0.6), rel=0.06)


def test_an_obstruction_about_halves_the_capacity_while_it_lasts():
    during, before = (np.array([(0, 0, end)], OBSTRUCTION) for end in (800, 500))
    assert 0.3 < clearing_rate(CAR, obstructions=during) / clearing_rate(CAR, obstructions=before) < 0.6


def test_a_red_lane_fills_to_its_length_and_the_rest_lose_their_time_outside():
    simulator, _ = start(scenario(crossroads(76), [(0, EAST)] * 30, 100))
    metrics = hold(simulator, 0, 100).episodes[0].metrics
    # The first stands 1 m before the line, and the others 7.5 m apart.
    assert round(30 * (1 - metrics["never_entered"])) in (10, 11)
    assert crossed(simulator) == 0
    assert 1000 - 76 / SPEED < metrics["delay"] <= 1000
    assert metrics["delay_entering"] > 1000 * metrics["never_entered"]


def test_a_full_link_holds_up_the_green_before_it():
    corridor = network([300, 46, 100], [(0, 1, 0, 1, 1), (1, 2, 1, 1, 1)], phases=(2, 2))
    simulator, _ = start(scenario(corridor, [(0, [0, 1, 2])] * 30, 40))
    hold(simulator, [0, 1], 20)
    # The next one keeps the junction clear.
    assert crossed(simulator) == 46 // 7.5
    assert hold(simulator, [0, 0], 20).episodes[0].metrics["arrived"] == 1


def test_each_change_of_phase_costs_time_unless_the_movement_stays_green():
    def served(roads, period):
        simulator, _ = start(scenario(roads, [(0, NORTH), (0, EAST)] * 400, 70))
        for step in range(60):
            hold(simulator, step // period % 2, 1)
        return crossed(simulator)

    assert served(crossroads(), 1) < 0.75 * served(crossroads(), 6)
    overlapping = network([300, 300, 100, 100], [(0, 2, 0, 3, 3), (1, 3, 0, 0, 0)])
    assert served(overlapping, 1) == served(overlapping, 60)


def test_a_turner_that_waits_for_a_gap_blocks_its_lane_until_it_is_protected():
    movements = [(0, 2, 0, 3, 2), (0, 3, 0, 3, 3), (1, 4, 0, 1, 1)]
    roads = network([200, 200, 100, 100, 100], movements, gives_way=[(0, 2)])
    opposing = [(2 * index, [1, 4]) for index in range(100)]
    simulator, _ = start(scenario(roads, [(21, [0, 2]), (23, [0, 3]), *opposing], 30))
    hold(simulator, 0, 15)
    lanes = simulator.scenes[0].traffic.tracks
    assert lanes["load"][0] == 2
    hold(simulator, 1, 2)
    assert lanes["load"][0] == 0


def test_minimum_green_masks_changes_but_not_the_override():
    roads = scenario(crossroads(100), [(20, NORTH)], 10, emergencies=[0], min_green=25)
    simulator, _ = start(roads)
    assert np.flatnonzero(hold(simulator, 1, 1).mask[0]).tolist() == [1]
    with pytest.raises(ValueError, match="not allowed"):
        hold(simulator, 0, 1)
    assert np.flatnonzero(hold(simulator, 1, 1).mask[0]).tolist() == [1, OVERRIDE]
    assert np.flatnonzero(hold(simulator, 1, 1).mask[0]).tolist() == [0, 1, ALL_STOP, OVERRIDE]
    hold(simulator, OVERRIDE, 1)
    assert crossed(simulator) == 1


@pytest.mark.parametrize(("compliance", "least", "most"), [(1, 0, 0), (0.6, 10, 30)])
def test_drivers_run_a_red_light_as_often_as_they_do_not_comply(compliance, least, most):
    # The chance in a step is a quarter of 0.4.
    unruly = scenario(crossroads(), [(0, EAST)] * 100, 200, compliance=np.full((200, 1), compliance, np.float32))
    simulator, _ = start(unruly)
    hold(simulator, 0, 200)
    assert least <= crossed(simulator) == simulator.scenes[0].traffic.counters["red_runs"][0] <= most


def test_fixed_time_follows_its_plan_to_the_second():
    def delay(offset):
        roads = crossroads(100, stages=[(0, 0, 14, 3), (0, 1, 40, 3)], offset=offset)
        return play(fixed_time, scenario(roads, [(20, NORTH)], 12))[0]["delay"]

    assert [delay(offset) - delay(0) for offset in (1, 4, 7)] == pytest.approx([1, 4, 7], abs=0.7)


def test_other_actions_than_the_plans_are_carried_out_or_refused_but_never_ignored():
    def begun():
        simulator, rows = start(scenario(crossroads(50), [(0, NORTH)], 3))
        policy = fixed_time(simulator, 0)
        assert policy(rows).tolist() == [0]
        return simulator, policy

    simulator, _ = begun()
    hold(simulator, ALL_STOP, 2)
    assert crossed(simulator) == 0
    simulator, policy = begun()
    policy(hold(simulator, 0, 1))
    with pytest.raises(ValueError, match="a program runs the lights"):
        hold(simulator, ALL_STOP, 1)


def test_a_bus_dwells_without_delay_and_holds_up_the_car_behind():
    def played(stop):
        given = scenario(crossroads(), [(0, NORTH), (4, NORTH)], 12, stops=np.array([stop], STOP))
        given.vehicles["type"][0], given.vehicles["end_stop"][0] = BUS, 1
        simulator, _ = start(given)
        return hold(simulator, 0, 12).episodes[0].metrics, simulator.scenes[0].traffic.drivers["lost"]

    (metrics, (bus, car)), (_, (_, later_car)) = played((0, 150, 30, 0)), played((0, 150, 30, 70))
    # It loses only the time of braking and of starting again.
    assert 4 < bus == metrics["transit_delay"] < 15
    assert 30 < car == metrics["worst_delay"] < 45
    # It reaches the stop after about 13 s, so its timetable holds it 27 s longer.
    assert later_car - car == pytest.approx(27, abs=3)


def test_vehicles_keep_off_the_lanes_that_are_barred_to_them():
    roads = network([200, 200, 100], [(0, 2, 0, 1, 1), (1, 2, 0, 2, 2)])
    roads.lanes["road"] = 0, 0, 1
    roads.lanes["barred"][0] = roads.movements["barred"][0] = 1
    given = scenario(roads, [(0, [0, 1])] * 6, 6)
    given.types["access"][CAR], given.vehicles["type"][-1] = 1, BUS
    simulator, _ = start(given)
    hold(simulator, ALL_STOP, 5)
    assert simulator.scenes[0].traffic.tracks["load"][:2].tolist() == [1, 5]


def test_with_sublanes_bikes_filter_to_the_front_and_leave_abreast():
    given = scenario(crossroads(), [(0, NORTH)] * 5 + [(30, NORTH)], 10, types=SUBLANE_TRAFFIC)
    given.vehicles["type"][-1] = BIKE
    simulator, _ = start(given)
    hold(simulator, 1, 9)
    *cars, bike = simulator.scenes[0].traffic.drivers["position"]
    assert bike > cars[1] > 280
    in_file = SUBLANE_TRAFFIC.copy()
    in_file["width"] = 1
    assert clearing_rate(BIKE, types=SUBLANE_TRAFFIC) > 1.8 * clearing_rate(BIKE, types=in_file)


def test_turning_vehicles_wait_for_pedestrians():
    def delay(walkers):
        roads = crossroads(walk=(1, 5, 60))
        roads = replace(roads, rivals=np.sort(np.append(roads.rivals, np.array([(0, 2, 0), (2, 0, 0)], RIVAL))))
        people = np.array([(time, 2) for time in walkers], WALKER)
        return play(max_pressure, scenario(roads, [(0, NORTH)], 8, walkers=people))[0]["delay"]

    # The car reaches the line after 22 s, and the last of them is out of its way after 45.
    assert delay(range(10, 41, 2)) - delay([]) == pytest.approx(25, abs=4)


def check_tracks(traffic):
    """Every vehicle on the road is on just one track, in order, and no track holds more than fits."""
    drivers, found = traffic.drivers, []
    for index in np.flatnonzero(traffic.tracks["head"] != NONE):
        queue = [traffic.tracks["head"][index]]
        while (behind := drivers["behind"][queue[-1]]) != NONE:
            queue.append(behind)
        own, length = drivers[queue], traffic.tracks["length"][index]
        assert (own["track"] == index).all()
        assert (np.diff([length, *own["position"], 0]) <= 0).all()
        assert own["length"][1:-1].sum() <= length
        found += queue
    assert sorted(found) == sorted(traffic.driving[: traffic.counters["driving"][0]])


def test_vehicles_are_conserved_and_rows_are_well_formed_on_odd_towns():
    scenarios = towns(12)
    simulator, rows = start(*scenarios)
    policy = random_policy(simulator, 0)
    for step in range(1, 41):
        assert (rows.status == CHOOSING).all()
        rows = simulator.step(policy(rows))
        assert (abs(rows.observation) <= 3).all()
        assert (rows.reward <= 0).all() and (rows.elapsed == 10).all()
        for number, given in enumerate(scenarios):
            counters = simulator.scenes[number].traffic.counters[0]
            due = (given.vehicles["departure"] <= 10 * step).sum()
            assert counters["waiting"] + counters["driving"] + counters["arrived"] == due
        check_tracks(simulator.scenes[step % 12].traffic)
    assert (rows.status == CUT_OFF).all()
    for number, given, metrics in rows.episodes:
        lost = simulator.scenes[number].traffic.drivers["lost"][: len(given.vehicles)]
        assert metrics["delay"] == pytest.approx(lost.mean()) == pytest.approx(sum(map(metrics.get, PENALTIES)))


def test_everyone_arrives_once_the_demand_has_ended():
    longer = [type(town)(**vars(town) | {"steps": 150}) for town in towns(12, load=0.5, compliance=1, steps=20)]
    assert [metrics["arrived"] for metrics in play(fixed_time, *longer)] == [1] * 12


def test_an_episode_does_not_depend_on_the_others_in_its_batch():
    scenarios = towns(3)
    assert play(max_pressure, *scenarios) == [play(max_pressure, town)[0] for town in towns(3)]
