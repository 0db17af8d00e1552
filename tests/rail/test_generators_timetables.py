"""Drawn scenarios, checked by a search over the grid's transitions."""

import functools
import math
import pickle
from collections import defaultdict
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest
from pydantic import ValidationError

from shared_data import ECML, needs_data
from wayside_envs.errors import InputError
from wayside_envs.rail.files import reading
from wayside_envs.rail.generators.source import GeneratedSource, GeneratorSettings
from wayside_envs.rail.generators.track import Track
from wayside_envs.rail.network import Network, Station
from wayside_envs.rail.scenario import Scenario

SPEEDS = [1, "4/5", 0.6, 0.5]
ECML_MAP = {"map": ECML / "level_0_scenario_1.pkl", "stations_file": ECML / "stations.pkl"}
PLACES = [
    {"stations": 2, "networks": 3},
    {"stations": [3, 8], "single_track": [0, 1], "networks": 4},
    {"stations": 16, "scene": ["north", "centre"], "networks": 2},
    pytest.param(ECML_MAP, marks=needs_data),
    pytest.param(ECML_MAP | {"scene": "scene_1"}, marks=needs_data),
]


def source(**settings):
    return GeneratedSource(GeneratorSettings(**settings))


def trains_of(scenario):
    return [scenario.train(index) for index in range(scenario.agent_count)]


def station_of(network, node):
    cell = tuple(network.places[node, :2])
    return next(station for station in network.stations if cell in station.platforms)


def same(first, second):
    return (
        all(np.array_equal(getattr(first, name), getattr(second, name)) for name in ("trains", "stops", "platforms"))
        and np.array_equal(first.network.grid, second.network.grid)
        and np.array_equal(first.random_state.key, second.random_state.key)
        and first.max_steps == second.max_steps
        and pickle.dumps(first.malfunctions) == pickle.dumps(second.malfunctions)
    )


@functools.cache
def grid_exits(network):
    """Read from the cells' codes: four bits for each heading, one for each way out."""
    steps, grid = [(-1, 0), (0, 1), (1, 0), (0, -1)], network.grid.tolist()
    return [
        [
            network.node((row + down, column + right), leaving)
            for leaving, (down, right) in enumerate(steps)
            if f"{grid[row][column]:016b}"[4 * heading + leaving] == "1"
        ]
        for row, column, heading in network.places.tolist()
    ]


def cells_to(network, start, goals, barred=()):
    """The cells from a node to each goal that it reaches without running through a barred node."""
    exits, found, seen, frontier, cells = grid_exits(network), {}, {start}, {start}, 0
    while frontier and len(found) < len(goals):
        cells += 1
        frontier = {after for node in frontier if node not in barred for after in exits[node]} - seen
        seen |= frontier
        found |= dict.fromkeys(frontier.intersection(goals), cells)
    return found


def can_run_on_time(network, train):
    """Whether a train alone can keep every window, allowing a step to start from each stop."""
    ready = {train.stops[0].platforms[0]: 0}
    for last, stop in pairwise(train.stops):
        arrivals = defaultdict(lambda: math.inf)
        for start, time in ready.items():
            for node, cells in cells_to(network, start, stop.platforms, train.stops[-1].platforms).items():
                arrival = max(time, last.earliest_departure) + math.ceil(cells / train.top_speed) + 1
                arrivals[node] = min(arrivals[node], arrival)
        ready = {node: time for node, time in arrivals.items() if time <= stop.latest_arrival}
    return bool(ready)


@pytest.mark.parametrize("period", [None, 90])
@pytest.mark.parametrize("place", PLACES)
def test_scenarios_are_well_formed_and_feasible(place, period):
    drawn = source(**place, period=period, trains=[1, 14], line_length=[2, 5], speeds=SPEEDS, travel_factor=1)
    for seed in range(6):
        scenario = drawn.draw(seed)
        network, trains = scenario.network, trains_of(scenario)
        rebuilt = Scenario.build("", network, trains, scenario.max_steps, (), scenario.random_state)
        assert same(scenario, rebuilt)
        assert (scenario.platforms.dtype, type(scenario.max_steps)) == (rebuilt.platforms.dtype, int)
        assert 1 <= len(trains) <= drawn.max_agents == 14
        for train in trains:
            stations = [station_of(network, stop.platforms[0]) for stop in train.stops]
            assert 2 <= len(set(stations)) == len(stations) <= 5
            target = train.stops[-1]
            assert list(target.platforms) == network.nodes_in(network.places[target.platforms[0], :2])
            assert train.stops[0].earliest_departure >= 0
            assert target.latest_arrival < scenario.max_steps
            assert can_run_on_time(network, train)


@pytest.fixture
def branch_line(monkeypatch):
    """Settings for one track with dead ends, and stations in columns 3, 13 and 32."""
    track = Track()
    track.lay([(0, column) for column in (1, *range(36), 34)])
    network = Network(
        np.array([[track.codes[0, column] for column in range(36)]]),
        stations=[Station(((0, column),), frozenset({"all", f"at {column}"})) for column in (3, 13, 32)],
    )
    monkeypatch.setattr(reading, "read_map", lambda path, stations: network)
    return {"map": "branch.pkl"}


def test_periodic_times_match_a_hand_worked_line(branch_line):
    scenario = source(**branch_line, trains=8, line_length=3, period=50, speeds=[0.5], travel_factor=1.1).draw(0)
    # 11 and 20 cells take 22 and 40 steps, for which 25 and 44 are allowed.
    expected = {3: [(25, 27), (71, None)], 32: [(44, 46), (71, None)]}
    starts = set()
    for train in trains_of(scenario):
        origin, middle, target = train.stops
        start, column = origin.earliest_departure, scenario.network.places[origin.platforms[0], 1]
        times = [
            (middle.latest_arrival - start, middle.earliest_departure - start),
            (target.latest_arrival - start, None),
        ]
        assert times == expected[column]
        starts.add(column)
    assert starts == {3, 32}


def test_one_off_times_match_a_hand_worked_line(branch_line):
    drawn = source(**branch_line, trains=1, line_length=3)
    scenarios = (drawn.draw(seed) for seed in range(200))
    eastwards = [[0, 3, 1], [0, 13, 1], [0, 32, 1]]
    scenario = next(own for own in scenarios if own.network.places[own.platforms[:3]].tolist() == eastwards)
    origin, middle, target = scenario.train(0).stops
    # 11 + 20 cells: 1.3 x 31 + 0.2 x 31 makes 47 steps, and 1.5 x 31 + 0.2 x 31 a limit of 53.
    times = np.array([middle.earliest_departure, middle.latest_arrival, target.latest_arrival])
    assert (times - origin.earliest_departure).tolist() == [11, 27, 47]
    assert scenario.max_steps == 53


def test_no_train_has_to_pass_its_target_on_the_way_to_a_stop(branch_line):
    scenario = source(**branch_line, trains=100, line_length=3, travel_factor=3).draw(0)
    assert all(len(train.stops) == 3 and can_run_on_time(scenario.network, train) for train in trains_of(scenario))


def test_periodic_lines_run_both_ways_with_a_choice_of_platforms():
    scenario = source(stations=16, networks=2, trains=160, line_length=4, period=70, speeds=SPEEDS).draw(1)
    network, trains = scenario.network, trains_of(scenario)
    shifts, routes = defaultdict(list), set()
    for train in trains:
        assert len(train.stops) == 4
        start = train.stops[0].earliest_departure
        shifts[tuple(stop.platforms for stop in train.stops), train.top_speed, start % 70].append(start // 70)
        routes.add(tuple(station_of(network, stop.platforms[0]) for stop in train.stops))
        for stop in train.stops[1:-1]:
            assert len(stop.platforms) == len(station_of(network, stop.platforms[0]).platforms)
            assert len(set(network.nodes["heading"][list(stop.platforms)])) == 1
    assert list(shifts.values()) == [list(range(10))] * 16
    assert routes == {route[::-1] for route in routes}
    assert scenario.max_steps == 2 * max(train.stops[-1].latest_arrival for train in trains)


def test_periodic_lines_pass_no_station_without_calling():
    drawn = source(stations=16, networks=2, trains=16, line_length=4, period=70)
    direct = []
    for scenario in map(drawn.draw, range(4)):
        network = scenario.network
        every = {node for station in network.stations for cell in station.platforms for node in network.nodes_in(cell)}
        for last, stop in (pair for train in trains_of(scenario) for pair in pairwise(train.stops)):
            start = last.platforms[0]
            direct.append(bool(cells_to(network, start, stop.platforms, every - {start})))
    assert np.mean(direct) > 0.95


def test_one_off_trains_keep_to_the_scene_and_use_every_speed():
    scenario = source(stations=16, networks=2, scene="west", trains=1000, line_length=3, speeds=SPEEDS).draw(0)
    served = {station_of(scenario.network, node) for node in set(scenario.platforms)}
    assert served == {station for station in scenario.network.stations if "west" in station.scenes}
    trains = trains_of(scenario)
    assert {train.top_speed for train in trains} == {1, Fraction(4, 5), Fraction(3, 5), Fraction(1, 2)}
    assert {(len(train.stops), len(train.stops[1].platforms)) for train in trains} == {(3, 1)}
    assert 0.9 < scenario.stops["latest_arrival"].max() / scenario.max_steps < 1


def test_a_long_period_opens_more_lines_to_stay_within_the_step_limit():
    scenario = source(stations=2, networks=3, trains=1000, period=2000).draw(0)
    assert scenario.agent_count == 1000
    assert scenario.max_steps < 50_000


def test_departure_delays_draw_before_breakdowns():
    assert source(stations=2).draw(0).malfunctions == ()
    drawn = source(stations=2, malfunction_rate="1/500", departure_delay_rate=0.1)
    assert [kind[:4] for kind in drawn.draw(0).malfunctions] == [(0.1, 2, 5, True), (0.002, 20, 50, False)]


@pytest.mark.parametrize("period", [None, [40, 90]])
@pytest.mark.parametrize("place", PLACES[1::2])
def test_a_seed_gives_one_scenario_also_after_pickling(place, period):
    drawn = source(**place, period=period, trains=[5, 9], malfunction_rate=[0.001, 0.01])
    first, other = drawn.draw(3), drawn.draw(4)
    saved = pickle.dumps(drawn)
    assert len(saved) < 50_000
    assert same(first, pickle.loads(saved).draw(3))
    assert not same(first, other)


def test_sources_share_a_pool_and_other_seeds_share_nothing():
    def pool(**settings):
        drawn = source(stations=3, networks=3, **settings)
        return {drawn.draw(seed).network for seed in range(30)}

    assert pool(trains=1) == pool(trains=5, period=30)
    assert len({network.grid.tobytes() for network in pool() | pool(network_seed=1)}) == 6


def test_the_name_tells_the_main_settings():
    assert (
        source(trains=[5, 9], period=90, malfunction_rate=0.01).name == "12 stations, 5-9 trains, every 90, breakdowns"
    )
    assert GeneratedSource(GeneratorSettings(stations=2), "mine").draw(0).name == "mine"


@pytest.mark.parametrize(
    ("on_map", "settings", "message"),
    [
        (False, {"scene": ["north", "up"]}, "no scene 'up'; it has north, east"),
        (False, {"stations": [3, 9], "line_length": 4}, r"too few stations \(3\) for a line_length of 4"),
        (False, {"stations": 6, "scene": "east", "line_length": 4}, r"scene 'east' .* stations \(3\)"),
        (False, {"stations_file": "stations.pkl"}, "needs a map"),
        (True, {"scene": "north"}, "branch.pkl has no scene 'north'; it has all, at 13"),
        (True, {"scene": "at 3"}, "scene 'at 3' of branch.pkl has too few stations"),
        (True, {"stations": 20}, "stations is a setting of generated networks"),
    ],
)
def test_impossible_settings_are_refused_at_once(branch_line, on_map, settings, message):
    with pytest.raises(InputError, match=message):
        source(**(branch_line if on_map else {}), **settings)


@pytest.mark.parametrize(
    ("stations", "message"),
    [([], "too few stations"), ([Station(((0, 1),)), Station(((1, 1),))], "no station from which a train can reach")],
)
def test_a_map_without_a_line_is_refused(branch_line, monkeypatch, stations, message):
    two_lines = reading.read_map(None, None).grid.repeat(2, axis=0)
    monkeypatch.setattr(reading, "read_map", lambda *paths: Network(two_lines, stations=stations))
    with pytest.raises(InputError, match=message):
        source(**branch_line)


@pytest.mark.parametrize(
    "settings",
    [{"trains": 0}, {"trains": [9, 5]}, {"trains": [1, 1001]}, {"speeds": []}, {"speeds": ["1/0"]}, {"scene": []}],
)
def test_bad_values_fail_validation(settings):
    with pytest.raises(ValidationError):
        GeneratorSettings(**settings)
