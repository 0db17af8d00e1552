"""Some of a model's itineraries and limits as a program in HiGHS, which goes on from its last basis as they grow."""

from typing import Any, NamedTuple

import highspy
import numpy as np

from wayside_envs.cargo.bound_model import Model


def quiet_solver(**options: Any) -> highspy.Highs:
    solver = highspy.Highs()
    for name, value in {"output_flag": False, **options}.items():
        solver.setOptionValue(name, value)
    return solver


class Entries(NamedTuple):
    """Of new rows or columns: each one's number among those, its place along them, and its value."""

    lines: np.ndarray
    places: np.ndarray
    values: np.ndarray

    def compressed(self, count: int) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
        """As HiGHS takes so many lines. Entries in one place add up."""
        width = int(self.places.max(initial=0)) + 1
        cells, inverse = np.unique(self.lines.astype(np.int64) * width + self.places, return_inverse=True)
        starts, values = cells.searchsorted(np.arange(count) * width), np.bincount(inverse, self.values, len(cells))
        return len(cells), starts.astype(np.int32), (cells % width).astype(np.int32), values.astype(np.float64)


NO_ENTRIES = Entries(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))


def add_rows(solver: highspy.Highs, lowest: float, highest: np.ndarray, entries: Entries = NO_ENTRIES) -> None:
    solver.addRows(len(highest), np.full(len(highest), lowest), highest, *entries.compressed(len(highest)))


def add_columns(solver: highspy.Highs, costs: np.ndarray, entries: Entries) -> None:
    """Each is at least 0."""
    solver.addCols(
        len(costs), costs, np.zeros(len(costs)), np.full(len(costs), np.inf), *entries.compressed(len(costs))
    )


class Program:
    """A row for each shipment, then for each limit. A column is an itinerary's share, or the excess over storage."""

    def __init__(self, model: Model, **options: Any) -> None:
        self.model, self.solver = model, quiet_solver(**options)
        self.limits, self.itineraries = np.zeros(0, np.int64), np.zeros(0, np.int64)
        self.places = np.zeros(0, np.int64)
        """The column of each of `itineraries`."""
        add_rows(self.solver, 1.0, np.ones(len(model.sizes)))

    def add_itineraries(self, itineraries: np.ndarray) -> int:
        """Gives how many were new."""
        if not len(new := _new(itineraries, self.itineraries, len(self.model.columns.owners))):
            return 0
        model, owners, numbers = self.model, self.model.columns.owners[new], np.arange(len(new))
        rows, columns, tonnes = model.usage(self.limits, new)
        choices, uses = (numbers, owners, np.ones(len(new))), (columns, len(model.sizes) + rows, tonnes)
        self.places = np.concatenate([self.places, self.solver.getNumCol() + numbers])
        self.itineraries = np.concatenate([self.itineraries, new])
        entries = Entries(*map(np.concatenate, zip(choices, uses, strict=True)))
        add_columns(self.solver, model.columns.costs[new] * model.sizes[owners], entries)
        return len(new)

    def add_limits(self, limits: np.ndarray) -> int:
        """Gives how many were new."""
        if not len(new := _new(limits, self.limits, len(self.model.limits))):
            return 0
        model, solver, (rows, columns, tonnes) = self.model, self.solver, self.model.usage(new, self.itineraries)
        stores = solver.getNumRow() + np.flatnonzero(new >= model.layout.first_storage)
        add_rows(solver, -np.inf, model.limits[new], Entries(rows, self.places[columns], tonnes))
        if len(stores):
            excess = Entries(np.arange(len(stores)), stores, -np.ones(len(stores)))
            add_columns(solver, np.full(len(stores), model.layout.excess_cost), excess)
        self.limits = np.concatenate([self.limits, new])
        return len(new)

    def shares(self) -> np.ndarray:
        """Of `itineraries`, in the last solution."""
        return np.array(self.solver.getSolution().col_value)[self.places]

    def prices(self) -> np.ndarray:
        prices = np.zeros(len(self.model.limits))
        prices[self.limits] = -np.array(self.solver.getSolution().row_dual[len(self.model.sizes) :])
        return self.model.allowed(prices)


def _new(wanted: np.ndarray, known: np.ndarray, count: int) -> np.ndarray:
    is_new = np.zeros(count, np.bool_)
    is_new[wanted] = True
    is_new[known] = False
    return np.flatnonzero(is_new)
