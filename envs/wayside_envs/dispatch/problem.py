"""A dispatching problem as arrays: what a DISPLIB file says, train by train."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

UNBOUNDED = 1 << 38
"""The latest start of an operation that has no bound."""
LONGEST_SPAN = 2_000_000_000
"""Seconds. The latest lower bound, with all durations and release times after it, stays below this."""
MOST_OPERATIONS = 500_000

OPERATION = np.dtype([(name, np.int64) for name in ("earliest", "latest", "duration", "successors", "uses", "terms")])
"""The last three count the operation's rows in the train's other arrays."""
USE = np.dtype([("resource", np.int64), ("release", np.int64)])
TERM = np.dtype([("threshold", np.int64), ("coeff", np.int64), ("increment", np.int64)])


class Train(NamedTuple):
    """Its operations are in topological order, from the entry to the exit. The other arrays follow that order."""

    operations: np.ndarray
    successors: np.ndarray
    uses: np.ndarray
    terms: np.ndarray

    def by_operation(self, name: str) -> list[np.ndarray]:
        """The `successors`, `uses` or `terms` of each operation."""
        return np.split(getattr(self, name), self.operations[name].cumsum()[:-1])

    @property
    def first_moves(self) -> np.ndarray:
        """The operations by which it sets out: those after an entry that is fixed or uses no track, or else that."""
        entry = self.operations[0]
        stays = entry["successors"] and (entry["latest"] == entry["earliest"] or not entry["uses"])
        return self.successors[: entry["successors"]] if stays else np.zeros(1, np.int64)

    @property
    def departure(self) -> int:
        """The earliest second at which it can set out."""
        return int(max(self.operations["earliest"][0], self.operations["earliest"][self.first_moves].min()))


@dataclass(frozen=True)
class Problem:
    name: str
    trains: tuple[Train, ...]
    resources: tuple[str, ...]
    seed: int = 0
    """Decides the disturbances, where the options ask for any."""
    is_saved: bool = False
    """Whether a file of the user's holds this very problem."""

    @property
    def agent_count(self) -> int:
        return len(self.trains)

    @cached_property
    def departures(self) -> np.ndarray:
        return np.array([train.departure for train in self.trains])
