"""Generated networks, checked by Flatland's own rules and by plain searches."""

import numpy as np
import pytest

from wayside_envs.rail.generators.networks import REGIONS, generate_compact_network, generate_network, region_size
from wayside_envs.rail.generators.platforms import scene_platforms
from wayside_envs.rail.network import NOWHERE

HORIZONTAL, VERTICAL, DIAMOND, DEAD_ENDS = 1025, 32800, 33825, [4, 128, 256, 8192]
"""Flatland's codes for these cells."""
CASES = [(stations, share) for stations in (2, 3, 4, 5, 7, 12, 25) for share in (0, 0.3, 0.6, 1)] + [(100, 0.3)]


def generate(stations, single_track, seed):
    return generate_network(stations, single_track, np.random.default_rng(seed))


@pytest.fixture(scope="module", params=range(len(CASES)), ids=map(str, CASES))
def network(request):
    stations, share = CASES[request.param]
    network = generate(stations, share, request.param)
    assert len(network.stations) == stations
    return network


def reached(exits, start):
    seen, frontier = {start}, {start}
    while frontier:
        frontier = {after for node in frontier for after in exits[node]} - seen - {NOWHERE}
        seen |= frontier
    return seen


@pytest.mark.flatland
def test_flatland_accepts_every_cell_and_has_the_same_exits(network):
    from flatland.envs.rail_grid_transition_map import RailGridTransitionMap

    height, width = network.grid.shape
    rail = RailGridTransitionMap(width, height, grid=network.grid)
    for cell in np.argwhere(network.grid).tolist():
        assert rail.cell_neighbours_valid(tuple(cell), check_this_cell=True), cell
    for (row, column, heading), exits in zip(network.places.tolist(), network.nodes["exits"].tolist(), strict=True):
        successors = rail.get_successor_configurations(((row, column), heading))
        assert {network.node(*after) for after in successors} == set(exits) - {NOWHERE}


def test_level_free_cells_are_crossings(network):
    assert all(network.grid[cell] == DIAMOND for cell in network.level_free)


def test_a_train_gets_from_anywhere_to_anywhere(network):
    exits = network.nodes["exits"].tolist()
    entries = {node: [] for node in range(NOWHERE, len(exits))}
    for node, pair in enumerate(exits):
        for after in pair:
            entries[after].append(node)
    assert len(reached(exits, 0)) == len(reached(entries, 0)) == len(exits)


def test_platforms_are_on_plain_track(network):
    for station in network.stations:
        assert 2 <= len(station.platforms) <= 6
        for row, column in station.platforms:
            across, down = network.grid[row, column - 1 : column + 2], network.grid[row - 1 : row + 2, column]
            assert (across == HORIZONTAL).all() or (down == VERTICAL).all()


def test_regions_have_their_stated_size(network):
    for region in REGIONS:
        assert sum(region in station.scenes for station in network.stations) == region_size(len(network.stations))


@pytest.mark.parametrize("seed", range(6))
def test_trains_reach_every_station_of_a_double_track_network_keeping_right(seed):
    network = generate(12, 0, seed)
    wrong = network.nodes["wrong_side"]
    # A train that turns round at a dead end is on the left until the next crossover.
    dead_ends = np.argwhere(np.isin(network.grid, DEAD_ENDS))
    for cell in dead_ends:
        wrong = wrong & (np.abs(network.places[:, :2] - cell).sum(axis=1) > 20)
    exits = np.where(wrong[network.nodes["exits"]], NOWHERE, network.nodes["exits"]).tolist()
    stations = [{node for cell in own.platforms for node in network.nodes_in(cell)} for own in network.stations]
    for own in stations:
        # The middle one of an odd number of platforms counts as right in both directions, but leads on in only one.
        starts = [node for node in own if not network.nodes["wrong_side"][node]]
        stuck = [node for node in starts if not all(reached(exits, node) & other for other in stations)]
        assert len(stuck) <= len(own) // 2 % 2


@pytest.mark.parametrize("seed", range(4))
def test_throats_join_every_platform_to_both_tracks(seed):
    network = generate(12, 0, seed)
    exits = network.nodes["exits"].tolist()
    for station in network.stations:
        ends = {}
        for node in (node for cell in station.platforms for node in network.nodes_in(cell)):
            heading = network.places[node, 2]
            axis = heading % 2
            inside = np.abs(network.places[:, axis] - network.places[node, axis]) <= 7
            seen = reached({own: exits[own] if inside[own] else () for own in np.arange(len(exits))}, node)
            ends.setdefault(heading, set()).add(frozenset(own for own in seen if not inside[own]))
        assert [[len(tracks) for tracks in own] for own in ends.values()] == [[2], [2]]


def test_single_track_sets_the_share_of_lone_track():
    def lone_share(single_track):
        grid = generate(40, single_track, 0).grid
        lone = beside = 0
        for cells, code in ((grid, HORIZONTAL), (grid.T, VERTICAL)):
            alone = (cells[:-2] == 0) & (cells[2:] == 0)
            lone += ((cells[1:-1] == code) & alone).sum()
            beside += ((cells[1:-1] == code) & ~alone).sum()
        return lone / (lone + beside / 2)

    assert lone_share(0) < 0.01
    assert 0.3 < lone_share(0.5) < 0.5
    assert lone_share(1) > 0.6  # stations, passing loops and junctions have a second track


def test_neighbouring_stations_are_tens_of_cells_apart():
    table = scene_platforms(generate(25, 0.3, 0), None)
    to_next = np.where(table.is_next, np.take_along_axis(table.distance, table.nearest, axis=1), np.inf).min(axis=1)
    low, high = np.percentile(to_next[np.isfinite(to_next)], [10, 90])
    assert 18 <= low < high <= 70


@pytest.mark.flatland
def test_networks_have_every_kind_of_cell():
    from flatland.envs.grid.rail_env_grid import RailEnvTransitionsEnum as Codes

    networks = [generate(15, 0.3, seed) for seed in range(6)]
    codes = {Codes(code).name for network in networks for code in np.unique(network.grid)}
    for feature in ("dead_end", "single_slip", "simple_switch", "diamond"):
        assert any(name.startswith(feature) for name in codes), feature


@pytest.mark.flatland
def test_compact_networks_have_only_cells_that_flatland_knows():
    from flatland.envs.grid.rail_env_grid import RailEnvTransitions

    networks = [generate_compact_network(15, 0.5, np.random.default_rng(seed)) for seed in range(10)]
    codes = {int(code) for network in networks for code in np.unique(network.grid)}
    assert len(codes) > 20 and all(map(RailEnvTransitions().is_valid, codes))


def test_networks_follow_their_seed_and_some_have_bridges():
    networks = [generate(15, 0.3, seed) for seed in range(6)]
    assert any(network.level_free for network in networks)
    assert len({network.grid.tobytes() for network in networks}) == len(networks)
    assert np.array_equal(generate(15, 0.3, 0).grid, networks[0].grid)
