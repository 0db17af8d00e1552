"""A central planner that solves again, whenever shipments choose, over all the orders known by then.

Those bring their itineraries from the market, as do the orders that they lead it to expect.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from highspy import HighsVarType, kSolutionStatusFeasible

from wayside_envs.cargo.bound_program import Entries, add_columns, add_rows, quiet_solver
from wayside_envs.cargo.market import TEMPERATURE
from wayside_envs.cargo.scenario import SPARE
from wayside_envs.cargo.scene import ACTIONS, KEEP, OPTIONS, ORDERED, UNLIMITED, USES, Scene
from wayside_envs.contract import CHOOSING, Rows

SOLVER = {
    "presolve": "off",
    "mip_rel_gap": 1e-3,
    "mip_max_nodes": 20,
    **{f"mip_heuristic_run_{name}": False for name in ("feasibility_jump", "rins", "rens", "root_reduced_cost")},
}
"""Few of a program's columns are whole, so HiGHS's heuristics would take most of the time."""
MOST_COLUMNS = 8000
"""Beyond so many, only the rivals of the choosing shipments join, and pay the market's prices for other spaces."""
STICKINESS = 1e-6
"""What keeping a booking saves, as a share of a typical journey's cost, so that ties do not swap it."""


class _Choices(NamedTuple):
    """The columns of the program. Each owner takes at most one."""

    owners: np.ndarray
    savings: np.ndarray
    """For all the owner's tonnes, against taking none."""
    columns: np.ndarray
    spaces: np.ndarray
    tonnes: np.ndarray
    """These three have an entry for each space that a column takes."""


def solve(simulator: Any, rows: Rows) -> np.ndarray:
    """An action for each row of a `CargoSimulator`. It keeps nothing between calls, and so can teach."""
    actions, choosing = np.full(len(rows.agent), KEEP), rows.status == CHOOSING
    for number in np.unique(rows.scene[choosing]).tolist():
        own = choosing & (rows.scene == number)
        actions[own] = _solve(simulator.scenes[number], rows.agent[own], rows.mask[own])
    return actions


def _solve(scene: Scene, shipments: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """The choosing shipments stay whole, and the announced orders may be split."""
    free = np.maximum(scene.spaces["capacity"] - scene.spaces["load"], 0)
    actions, offered = _offered(scene, shipments, masks, free)
    if not len(offered.spaces):
        return _best(actions, offered.owners, offered.savings, len(shipments))
    announced = _announced(scene, offered.spaces, len(shipments), len(actions))
    choices = _Choices(*map(np.concatenate, zip(offered, announced, strict=True)))
    spaces, rows = np.unique(choices.spaces, return_inverse=True)
    owners, columns = choices.owners.max() + 1, np.arange(len(choices.owners))
    limits = np.concatenate([np.ones(owners), free[spaces] + SPARE])
    picks, uses = (columns, choices.owners, np.ones(len(columns))), (choices.columns, owners + rows, choices.tonnes)
    solver = quiet_solver(**SOLVER)
    add_rows(solver, -np.inf, limits)
    add_columns(solver, -choices.savings, Entries(*map(np.concatenate, zip(picks, uses, strict=True))))
    solver.run()
    shares = np.array(solver.getSolution().col_value[: len(actions)])
    if (np.abs(shares - shares.round()) > 1e-6).any():
        solver.changeColsIntegrality(
            len(actions), columns[: len(actions)], np.full(len(actions), HighsVarType.kInteger)
        )
        solver.run()
        if solver.getInfo().primal_solution_status == kSolutionStatusFeasible:
            shares = np.array(solver.getSolution().col_value[: len(actions)])
    return _best(actions, offered.owners, np.where(shares > 1e-6, shares, -1), len(shipments))


def _best(actions: np.ndarray, owners: np.ndarray, merits: np.ndarray, count: int) -> np.ndarray:
    """A shipment that is given no itinerary keeps what it has, or waits."""
    table = np.full((count, len(ACTIONS)), -np.inf)
    table[:, KEEP], table[owners, actions] = 0, merits
    return table.argmax(axis=1)


def _offered(scene: Scene, shipments: np.ndarray, masks: np.ndarray, free: np.ndarray) -> tuple[np.ndarray, _Choices]:
    """With the action of each column. What the shipments hold is added to `free`."""
    actions: list[int] = []
    unit, owners, savings, uses = scene.rules["unit"][0], [], [], []
    for owner, (shipment, mask) in enumerate(zip(shipments.tolist(), masks, strict=True)):
        size, seat = scene.cargo[["size", "seat"]][shipment].item()
        first, allowed = len(scene.cargo) + seat * len(ACTIONS), np.flatnonzero(mask).tolist()
        trips = {action: scene.trips[shipment if action == KEEP else first + action] for action in allowed}
        trips = {action: trip for action, trip in trips.items() if trip["count"] and trip["cost"] < np.inf}
        waiting = max((trip["cost"] for trip in trips.values()), default=0) + unit
        for action, trip in trips.items():
            for space in _spaces(scene, trip):
                uses.append((len(actions), space, size))
                free[space] += size * (action == KEEP)
            actions.append(action)
            owners.append(owner)
            savings.append(size * (waiting - trip["cost"] + STICKINESS * unit * (action == KEEP)))
    columns, spaces, tonnes = np.reshape(uses, (-1, 3)).T
    choices = _Choices(np.array(owners, int), np.array(savings), columns.astype(int), spaces.astype(int), tonnes)
    return np.array(actions, int), choices


def _spaces(scene: Scene, trip: np.void) -> Iterator[int]:
    """Those with a limit."""
    for number in [*trip["spaces"][: trip["count"]].tolist(), *trip["gates"][: trip["count"]].tolist()]:
        while number != UNLIMITED:
            space, number = scene.spaces[["stretch", "head"]][number].item()
            if scene.spaces["capacity"][space] < np.inf:
                yield space


def _announced(scene: Scene, wanted: np.ndarray, first_owner: int, first_column: int) -> _Choices:
    orders, trust = scene.orders[: scene.control["open_orders"][0]], scene.control["trust"][0]
    orders = orders[np.where(orders["is_expected"], trust > 0.01, scene.cargo["state"][orders["shipment"]] == ORDERED)]
    orders["size"][orders["is_expected"]] *= trust
    owners, numbers = (np.arange(OPTIONS) < orders["options"][:, None]).nonzero()
    options, sizes = scene.options[orders["row"][owners], numbers], orders["size"][owners]
    columns, uses = (np.arange(USES) < options["count"][:, None]).nonzero()
    spaces = options["spaces"][columns, uses]
    savings = options["saving"].astype(np.float64)
    if len(owners) > MOST_COLUMNS:
        is_wanted = np.isin(spaces, wanted)
        prices = -TEMPERATURE * scene.rules["unit"] * np.log(scene.quotes["discount"][spaces]) * ~is_wanted
        is_rival = np.isin(owners, owners[columns[is_wanted]])
        savings = (savings - np.bincount(columns, prices, len(owners)))[is_rival]
        owners, sizes = np.unique(owners[is_rival], return_inverse=True)[1], sizes[is_rival]
        columns, spaces = (np.cumsum(is_rival) - 1)[columns[is_wanted]], spaces[is_wanted]
    return _Choices(first_owner + owners, sizes * savings, first_column + columns, spaces, sizes[columns])
