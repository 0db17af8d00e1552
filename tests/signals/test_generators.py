"""Generated networks are sound, and their traffic is what the settings ask for."""

from itertools import pairwise

import numpy as np
import pytest
from pydantic import ValidationError

from crossings import crossroads, play
from wayside_envs.signals.baselines import fixed_time
from wayside_envs.signals.built_in import built_in
from wayside_envs.signals.generators.settings import GeneratorSettings
from wayside_envs.signals.generators.source import GeneratedSource
from wayside_envs.signals.generators.timing import Timings, flow_ratios, with_plans
from wayside_envs.signals.scenario import MAX_PHASES, NONE, TRUCK

VARIED = {"rows": [1, 3], "columns": [1, 3], "lanes": [1, 4], "pockets": [0, 1], "irregularity": 1, "steps": 10}
SCHEMES = ["permissive", "lagging", "protected", "split", "leading", "dual"]


def draw(seed=0, **settings):
    return GeneratedSource(GeneratorSettings.model_validate(settings)).draw(seed)


def cross(network, one, other):
    """Whether the straight lines of two movements do, by their coordinates alone."""

    def line(movement):
        lanes = network.lanes
        ends = lanes["end_point"][movement["source"]] - 1, lanes["first_point"][movement["target"]]
        return [complex(*network.points[end]) for end in ends]

    def sides(start, end, points):
        return np.prod([((point - start) / (end - start)).imag for point in points])

    return sides(*line(one), line(other)) < -1e-6 and sides(*line(other), line(one)) < -1e-6


@pytest.mark.parametrize("sharing", [0, 1])
def test_networks_are_sound_and_of_many_shapes(sharing):
    arms, phase_counts = set(), set()
    for seed in range(40):
        town = draw(seed, **VARIED, phasing=SCHEMES, spacing=[30, 400], joined=sharing, side_streets=0.3 * sharing)
        network, movements = town.network, town.network.movements
        roads = network.lanes["road"]
        joined = set(zip(roads[movements["source"]], roads[movements["target"]], strict=True))
        for vehicle in town.vehicles[:30]:
            route = town.routes[vehicle["first_leg"] : vehicle["end_leg"]]
            assert set(pairwise(route)) <= joined
        assert not {*map(tuple, network.gives_way)} & {*map(tuple, network.gives_way[:, ::-1])}
        assert len(set(network.plans["cycle"])) == 1 and network.stages["green"].min() >= 7
        for index, phases in enumerate(network.intersections["phases"]):
            own = movements[movements["intersection"] == index]
            planned = np.bitwise_or.reduce(1 << network.stages["phase"][network.stages["intersection"] == index])
            assert (own["green"] & planned).all() and own["green"].max() < 1 << phases <= 1 << MAX_PHASES
            arms.add(len(set(roads[own["source"]])))
            phase_counts.add(phases)
    assert arms >= {3, 4, 5, 7, 8} if sharing else arms == {3, 4, 5}
    assert phase_counts >= {2, 3, 4, 5, 6, 8}


@pytest.mark.parametrize("scheme", SCHEMES)
def test_no_two_protected_movements_cross(scheme):
    network = draw(rows=1, columns=1, phasing=[scheme], steps=1).network
    movements, roads = network.movements[network.movements["intersection"] != NONE], network.lanes["road"]
    crossing = [
        (a, b) for a in movements for b in movements if roads[a["source"]] < roads[b["source"]] and cross(network, a, b)
    ]
    # Opposite left turns pass in front of each other, although their straight lines may touch.
    crossing = [(a, b) for a, b in crossing if not (a["wait_at"] and b["wait_at"])]
    assert len(crossing) > 20
    assert not any(a["protected"] & b["protected"] for a, b in crossing)


def test_joined_junctions_share_a_signal_that_has_a_phase_for_going_through_both():
    settings = {"rows": 1, "columns": 2, "pockets": 0, "phasing": SCHEMES[:3], "steps": 1, "joined": 1}
    assert draw(**settings, spacing=150).agent_count == 2
    for seed in range(10):
        town = draw(seed, **settings, spacing=50)
        ways = town.network.movements
        straight = ways[ways["speed"] == np.float32(13.9)]
        through = [(a["green"], b["green"]) for a in straight for b in straight if a["target"] == b["source"]]
        assert town.agent_count == 1 and len(through) == 4 and any(a & b for a, b in through)


def test_side_streets_have_one_lane_little_traffic_and_no_signal():
    town = draw(rows=1, columns=3, lanes=2, pockets=0, side_streets=1)
    entries = np.bincount(town.routes[town.vehicles["first_leg"]], minlength=len(town.network.first_lane) - 1)
    lanes = np.diff(town.network.first_lane)
    side, main = (entries[(entries > 0) & (lanes == count)] for count in (1, 2))
    assert (town.agent_count, len(side), len(main)) == (1, 4, 4)
    assert side.mean() / main.mean() == pytest.approx(0.1, rel=0.2)


def test_close_pairs_and_pushy_drivers_leave_the_rest_of_a_town_as_it_is():
    usual, close = draw(rows=2, columns=3, steps=9), draw(rows=2, columns=3, steps=9, close_pairs=1, pushy=0.5)
    places = close.network.intersections
    assert all(30 <= gap <= 50 for gap in np.diff(places["x"][:3])) and (usual.pushy, close.pushy) == (0, 0.5)
    assert np.array_equal(places[["y", "phases"]], usual.network.intersections[["y", "phases"]])


def test_left_hand_traffic_is_the_mirror_image():
    def sides(network):
        """Of the street's centre line, for the lanes that come from the south."""
        starts, ends = (network.points[network.lanes["first_point"] + end] for end in (0, 1))
        northwards = ends[:, 1] - starts[:, 1] > 1
        return set(np.sign(starts[northwards, 0] - network.intersections["x"][0]).tolist())

    usual, mirrored = (draw(rows=1, columns=1, pockets=0, steps=30, left_hand=left) for left in (False, True))
    assert (sides(usual.network), sides(mirrored.network)) == ({1}, {-1})
    assert play(fixed_time, usual) == play(fixed_time, mirrored)


def test_pedestrians_wait_under_the_plan_as_long_as_its_reds_imply():
    town = draw(rows=1, columns=1, crossings=1, exclusive=1, pedestrians=500)
    cycle, walk = town.network.plans["cycle"][0], town.network.stages["walk"].max()
    assert len(town.walkers) == pytest.approx(4 * 500, rel=0.1)
    assert play(fixed_time, town)[0]["pedestrian_wait"] == pytest.approx((cycle - walk) ** 2 / (2 * cycle), rel=0.06)


def test_websters_cycle_and_splits():
    roads = crossroads()
    saturation_flow = 1 / (1.35 + 7.5 / 13.9)
    ratios = flow_ratios(roads, saturation_flow * np.array([0.5, 0.25]))
    assert ratios[0, :3] == pytest.approx([0.5, 0.25, 0])
    # The cycle is (1.5 * 8 + 5) / (1 - 0.75) = 68. Its 60 useful seconds split 2 to 1, and each gains 4 - 3.
    assert with_plans(roads, ratios.round(3), Timings(7, 3, 3)).stages["green"].tolist() == [41, 21]


def test_a_load_of_one_is_about_what_the_fixed_plan_can_carry():
    settings = {"rows": 1, "columns": 1, "lanes": 1, "phasing": ["split"], "pockets": 0, "peak": 1}
    below, above = play(fixed_time, draw(**settings, load=0.8), draw(**settings, load=1.3))
    assert below["never_entered"] == 0 and below["delay"] < 100
    assert above["never_entered"] > 0.05


def test_hard_has_poisson_arrivals_with_its_surges_trucks_and_emergency_window():
    draws = [built_in("hard").draw(seed).vehicles for seed in range(30)]
    counts = np.array([np.histogram(vehicles["departure"], 100, (0, 1000))[0] for vehicles in draws])
    calm, rush, festival = counts[:, 70:], counts[:, :30], counts[:, 45:70]
    assert (rush.mean() / calm.mean(), festival.mean() / calm.mean()) == pytest.approx((2.5, 3), rel=0.05)
    assert calm.var() == pytest.approx(calm.mean(), rel=0.15)
    vehicles = np.concatenate(draws)
    assert (vehicles["type"] == TRUCK).mean() == pytest.approx(0.15, abs=0.01)
    times = vehicles["departure"][vehicles["emergency"]]
    assert 600 <= times.min() < times.max() < 750


def test_the_built_in_sizes():
    sizes = {name: built_in(name).draw(0).agent_count for name in ("easy", "medium", "hard", "arterial-10", "grid-100")}
    assert sizes == {"easy": 1, "medium": 1, "hard": 4, "arterial-10": 10, "grid-100": 100}
    assert built_in("grid-1024").max_agents == 1024


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rows": 33, "columns": [1, 32]}, "limit is 1,024"),
        ({"surges": [[50, 10, 2]]}, "ends before"),
        ({"load": [0.9, 0.5]}, "low, high"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(ValidationError, match=message):
        draw(**settings)


@pytest.mark.parametrize("settings", [{"load": 1e-9}, {"cross_traffic": False, "irregularity": 1}, {"min_green": 30}])
def test_extreme_settings_play(settings):
    (metrics,) = play(fixed_time, draw(steps=20, **settings))
    assert 0 < metrics["score"] <= 1
