"""Features and rewards, from sightings that are written by hand."""

import math

import numpy as np
import pytest

from crossings import ACROSS, crossroads, hold, network, scenario, start
from wayside_envs.batch import Table
from wayside_envs.contract import Rows
from wayside_envs.signals.baselines import actuated, max_pressure
from wayside_envs.signals.control import OVERRIDE, TERMS, Control
from wayside_envs.signals.observation import SPEC, phase_feature, total_feature
from wayside_envs.signals.rows import write_rows
from wayside_envs.signals.scenario import BUS, CAR, NONE, WALKER

A_CAR = CAR, False, False, 1, 0


def queue(movement, count, waited=0, then=NONE, first=1):
    return [(movement, first + 7.5 * place, then, 100 + 7.5 * place, 0, waited, *A_CAR) for place in range(count)]


def sense(roads, sightings, now=10, passed=0, compliance=1, **changes):
    """All intersections have shown phase 0 from the start."""
    control = Control.start(scenario(roads, [(0, [0])] * len(sightings), 100, **changes))
    control.sightings[:], control.clock["sighted"], control.clock["now"] = sightings, len(sightings), now
    control.gates["passed"][0], control.signals["compliance"] = passed, compliance
    rows = Rows.blank(len(control.signals), SPEC)
    write_rows(control, Table(**rows.arrays), 0, 0)
    return control, rows


def by_phase(rows, name, signal=0):
    return phase_feature(rows.observation, name)[signal, :2].astype(float).round(2).tolist()


def test_a_queue_at_red_loses_the_change_and_one_at_green_does_not():
    _, rows = sense(crossroads(), [*queue(1, 10, waited=20), *queue(0, 10)][::-1])
    # Those at green leave after 1, 3, 5, 7 and 9 seconds, and those at red after 4, 6 and 8.
    assert by_phase(rows, "leaving") == [5, 3]
    assert by_phase(rows, "cut_off") == [0, 5]
    assert by_phase(rows, "queued") == [10, 10]
    assert by_phase(rows, "newly") == [0, 10]
    assert by_phase(rows, "waited") == [0, 200]


def test_moving_vehicles_count_by_when_they_arrive_and_only_within_range():
    moving = [(1, distance, NONE, 0, 14, 0, *A_CAR) for distance in (60, 130, 200, 295, 310)]
    _, rows = sense(crossroads(), moving)
    assert [by_phase(rows, name)[1] for name in ("imminent", "arriving", "next", "later", "queued")] == [1, 2, 1, 1, 0]


def test_a_shared_lane_is_blocked_behind_a_red_movement_and_freed_by_priority():
    shared = [(0, 1, 0, 1, 1), (0, 2, 0, 2, 2)]
    _, rows = sense(network([300] * 3, shared), [*queue(1, 1), *queue(0, 4, first=8.5)])
    assert (by_phase(rows, "queued"), by_phase(rows, "blocked")) == ([0, 1], [4, 0])
    _, rows = sense(network([300] * 2, [(0, 1, 0, 3, 2)]), queue(0, 4, waited=9))
    assert (by_phase(rows, "stalled"), by_phase(rows, "freed")) == ([4, 0], [0, 4])


def test_pressure_is_the_queue_less_the_one_that_it_feeds():
    roads = network([300] * 5, [(0, 2, 0, 1, 1), (1, 3, 0, 2, 2), (2, 4, 1, 2, 2)], phases=(2, 2))
    _, rows = sense(roads, [*queue(0, 8, then=2), *queue(1, 5), *queue(2, 6)])
    assert by_phase(rows, "pressure") == [2, 5]
    assert max_pressure(None, 0)(rows).tolist() == [1, 1]


def test_actuated_extends_a_busy_green_up_to_its_maximum_and_rests_without_a_call():
    def choice(flowing, waiting, now):
        return actuated(None, 0)(sense(crossroads(), [*queue(0, flowing), *queue(1, waiting)], now)[1])[0]

    assert [choice(9, 1, 10), choice(1, 1, 10), choice(9, 1, 60), choice(1, 0, 60)] == [0, 1, 1, 0]


def test_the_override_serves_the_nearest_emergency_vehicle():
    control, rows = sense(
        crossroads(), [(movement, 90 - 40 * movement, NONE, 0, 9, 0, CAR, True, False, 1, 0) for movement in (0, 1)]
    )
    assert control.signals["rescue"][0] == 1
    assert max_pressure(None, 0)(rows).tolist() == [OVERRIDE]


def test_the_tasks_reward_and_its_breakdown():
    control, _ = sense(crossroads(), [*queue(0, 2, waited=3), *queue(1, 4, waited=21)], passed=2, compliance=0.7)
    wait, queued, risk, throughput = 15 / 30, 6 / 20, 0.3 * 4 / 4, 2 / 5
    reward = 1 - 0.4 * wait - 0.3 * queued - 0.2 * risk + 0.1 * throughput
    assert len(TERMS) == 5
    assert control.signals["terms"][0] == pytest.approx([wait, queued, risk, throughput, reward])


def test_noise_hides_vehicles_from_the_observation_but_not_from_the_reward():
    sightings = [(1, 0.2 * place, NONE, 0, 0, 1, *A_CAR) for place in range(1000)]
    (true, _), (noisy, rows) = sense(crossroads(), sightings), sense(crossroads(), sightings, noise=0.2)
    assert 760 < by_phase(rows, "queued")[1] < 840
    assert (true.signals["terms"] == noisy.signals["terms"]).all()


@pytest.mark.parametrize(("emergencies", "weight"), [((), 30), ((0,), 39)])
def test_the_learning_reward_charges_for_those_who_cannot_enter(emergencies, weight):
    simulator, _ = start(scenario(crossroads(40), [(0, [1, 3])] * 30, 30, emergencies=emergencies))
    flow = 1
    assert hold(simulator, 0, 20).reward[0] == pytest.approx(-math.asinh(weight * 10 / (flow + 1) / 100))


def test_the_signal_before_pays_its_share():
    corridor = network([100, 100, 100], [(0, 1, 0, 1, 1), (1, 2, 1, 1, 1)], phases=(2, 2))
    simulator, _ = start(scenario(corridor, [(0, [0, 1, 2])], 30), upstream_share=0.25)
    rows = hold(simulator, [0, 1], 10)
    first, second = np.sinh(rows.reward)
    assert first == pytest.approx(0.25 * second) and second < 0
    parts = dict(zip(SPEC.reward_parts, rows.reward_parts.T, strict=True))
    assert parts["own_delay"] == pytest.approx([0, rows.reward[1]])
    assert parts["downstream_delay"] == pytest.approx([rows.reward[0], 0])


def two_signals(between, second=1):
    """Movement 0 of the first leads over a road of this length to movement 2, which has green in phase 1."""
    movements = [(0, 2, 0, 1, 1), (1, 3, 0, 2, 2), (2, 4, second, 2, 2)]
    return network([300, 300, between, 100, 100], movements, phases=(2, 2)[: second + 1])


@pytest.mark.parametrize("between", [20, 290])
def test_the_signal_after_pays_for_those_whom_its_queue_keeps_back(between):
    share = 0.5 * (3 * 7.5 / (ACROSS + between)) ** 2
    given = scenario(two_signals(between), [*[(0, [2, 4])] * 3, *[(0, [0, 2, 4])] * 6], 30)
    simulator, _ = start(given, spillback_share=0.5)
    hold(simulator, [1, 0], 10)
    parts = dict(zip(SPEC.reward_parts, hold(simulator, [1, 0], 1).reward_parts.T, strict=True))
    assert parts["spillback_delay"] / parts["own_delay"] == pytest.approx([0, share * 6 / 3], rel=1e-3)


def test_the_reward_is_linear_up_to_the_delay_that_is_set():
    simulator, _ = start(scenario(crossroads(40), [(0, [1, 3])] * 30, 30), linear_delay=20)
    assert hold(simulator, 0, 20).reward[0] == pytest.approx(-math.asinh(30 * 10 / (1 + 1) / 20))


def test_a_signal_sees_whether_a_short_road_has_room_and_when_vehicles_will_come_along_it():
    def seen(way):
        return sense(two_signals(way), [(0, at, 2, at + way, 0, 0, *A_CAR) for at in (1, 8.5, 16, 23.5)])[1]

    near, far = seen(30), seen(300)
    # They take a quarter of the way each, and come after 2.8, 4.7, 6.7 and 8.7 seconds.
    assert (by_phase(near, "overfills"), by_phase(far, "overfills")) == ([0 + 0 + 0.5 + 1, 0], [0, 0])
    assert (by_phase(near, "short_red"), by_phase(far, "short_red")) == ([2.37, 0], [0.25, 0])
    assert [by_phase(near, name, 1) for name in ("coming_6", "coming_12")] == [[0, 2], [0, 4]]
    assert by_phase(far, "coming_24", 1) == [0, 0]


def test_a_second_stop_line_of_the_same_signal_counts_with_the_light_that_the_phase_would_give_it():
    _, rows = sense(two_signals(100, second=0), [(movement, 1, 2, 101, 0, 0, *A_CAR) for movement in (0, 1)])
    assert (by_phase(rows, "short_red"), by_phase(rows, "short_green")) == ([0.25, 0], [0, 0.25])


def test_a_signal_sees_who_would_have_to_give_way_at_the_next():
    roads = network([300, 300, 90, 99, 99], [(0, 2, 0, 1, 1), (1, 3, 0, 2, 2), (2, 4, 1, 3, 2)], phases=(2, 2))
    _, rows = sense(roads, [(0, 1, 2, 101, 0, 0, *A_CAR)])
    assert by_phase(rows, "short_yielding") == by_phase(rows, "short_green") == [0.25, 0]


def test_a_queue_beyond_the_start_of_its_pocket_overflows():
    roads = network([200, 30, 30, 99, 99], [(0, 1), (0, 2), (1, 3, 0, 1, 1), (2, 4, 0, 2, 2)])
    _, rows = sense(roads, [*queue(2, 2), *queue(3, 7)])
    assert (by_phase(rows, "spilling"), by_phase(rows, "overflow")) == ([0.25, 1], [0, 3])


def test_the_rate_counts_the_time_of_the_change():
    _, rows = sense(crossroads(), [*queue(0, 2), *queue(1, 4)])
    # Those at green leave after 1 and 3 seconds, and those at red after 4, 6, 8 and 10. A bin ends 2 s after it starts.
    assert [by_phase(rows, name) for name in ("by_4", "by_8", "by_14")] == [[2, 0], [2, 2], [2, 4]]
    assert (by_phase(rows, "rate"), by_phase(rows, "rate_span")) == ([0.5, 0.33], [2, 12])
    assert by_phase(rows, "change_time") == [0, 3]


def test_a_neighbour_shows_what_it_sends_and_what_it_takes():
    roads = network([300] * 5, [(0, 2, 0, 1, 1), (1, 3, 0, 2, 2), (2, 4, 1, 2, 2)], phases=(2, 2))
    _, rows = sense(roads, [*queue(0, 8, then=2), *queue(2, 6)])
    assert rows.entity_mask.tolist() == [[True, False, False, False]] * 2
    later, earlier = (
        {name for name, value in zip(SPEC.entity_features, own[0], strict=True) if value} for own in rows.entities
    )
    assert later - earlier == {"takes_red"} and earlier - later == {"sends_red"}


@pytest.mark.parametrize("sensors", ["vehicles", "detectors"])
def test_no_observation_knows_the_demand_to_come(sensors):
    def seen(later):
        simulator, first = start(scenario(crossroads(), [(0, [0, 2]), (5, [1, 3]), *later], 30), sensors=sensors)
        return np.array([first.observation, *(hold(simulator, 0, 1).observation for _ in range(9))])

    assert np.array_equal(seen([]), seen([(100, [1, 3])] * 50))


def test_the_flow_is_the_users_count_where_there_is_one():
    _, rows = start(scenario(crossroads(), [], 30, counts=np.array([90.0, 30, 0, 0])))
    assert total_feature(rows.observation, "flow") == pytest.approx([4])


def test_loops_see_nothing_before_the_advance_loop_and_count_the_queue_after_it():
    def seen(trips, steps, **changes):
        simulator, _ = start(scenario(crossroads(), trips, 30, **changes), sensors="detectors")
        return hold(simulator, 0, steps)

    assert np.array_equal(seen([(0, [1, 3])] * 3, 1).observation, seen([], 1).observation)
    assert by_phase(seen([(0, [1, 3])] * 6, 8), "queued") == [0, 6]
    # Only 14 cars fit before the loop, and one that stands on it tells of a few more.
    assert 14 <= by_phase(seen([(0, [1, 3])] * 35, 20), "queued")[1] <= 18
    rows = seen([(0, [1, 3])], 8, kind=BUS, emergencies=[0])
    assert by_phase(rows, "transit") == by_phase(rows, "emergency") == [0, 0]


def test_pedestrians_are_seen_and_paid_for_and_a_button_tells_only_of_one():
    def rows(sensors):
        given = scenario(crossroads(walk=(2, 5, 60)), [], 30, walkers=np.array([(0, 2)] * 3, WALKER))
        return hold(start(given, sensors=sensors)[0], 0, 2)

    assert (by_phase(rows("vehicles"), "walkers"), by_phase(rows("detectors"), "walkers")) == ([0, 3], [0, 1])
    assert rows("vehicles").reward_parts[0] == pytest.approx([0, 0, 0, -math.asinh(0.5 * 3 * 10 / 100), 0])


def test_the_features_are_what_their_names_say():
    _, rows = sense(crossroads(), [*queue(0, 10), *queue(1, 4, waited=20)])
    common = dict(zip(SPEC.features, rows.observation[0, : SPEC.common_size], strict=True))
    by_action = rows.observation[0, SPEC.common_size :].reshape(len(SPEC.actions), -1)
    own = dict(zip(SPEC.action_feature_names, by_action.T, strict=True))
    assert own["current"][:2].tolist() == [1, 0] and own["waited"][0] == 0 < own["waited"][1]
    assert common["current_queued"] == own["queued"][0] > own["queued"][1]
    assert common["rival_longest_wait"] == own["longest_wait"][1] > 0
    assert common["moving"] == 0 < common["queued"]
