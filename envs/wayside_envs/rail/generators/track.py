"""Laying track cell by cell: straights, bends, crossovers, loops and the ends of lines."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from wayside_envs.rail.generators.layout import beyond, opposite
from wayside_envs.rail.network import Cell, transition_bit

_HEADING_OF = {beyond((0, 0), heading): heading for heading in range(4)}
_RIGHT_HAND_EXIT = (0, 1), (1, 1), (1, 0), (0, 0)
"""By heading, the cell from which the right-hand track leaves a square of 2 by 2 cells."""


def passage(heading: int, leaving: int) -> int:
    """The code of a cell with one track, which trains may use in both directions."""
    return transition_bit(heading, leaving) | transition_bit(opposite(leaving), opposite(heading))


class Track:
    """The cell codes laid so far. Pieces that share a cell make a switch or a crossing."""

    def __init__(self) -> None:
        self.codes: defaultdict[Cell, int] = defaultdict(int)

    def lay(self, path: Sequence[Cell]) -> None:
        """Lay track for both directions in all the cells of a path but its first and last."""
        headings = [_HEADING_OF[there[0] - here[0], there[1] - here[1]] for here, there in pairwise(path)]
        for cell, (heading, leaving) in zip(path[1:-1], pairwise(headings), strict=True):
            self.codes[cell] |= passage(heading, leaving)

    def pass_square(self, square: Cell, heading: int, leaving: int) -> None:
        """Join two right-hand tracks inside the square of 2 by 2 cells that has this top left cell."""
        first = beyond(_exit_cell(square, heading), heading, -1)
        last = _exit_cell(square, leaving)
        inside = dict.fromkeys([first, last if leaving == (heading + 1) % 4 else beyond(first, heading), last])
        self.lay([beyond(first, heading, -1), *inside, beyond(last, leaving)])


class Straight:
    """The cells between two squares, addressed by distance along and by lane.

    Lane 0 is the right-hand track and lane 1 the left-hand one. Other lanes lie outside those.
    """

    def __init__(self, track: Track, start: Cell, end: Cell) -> None:
        rows, columns = end[0] - start[0], end[1] - start[1]
        span = abs(rows + columns)
        self.track = track
        self.heading = _HEADING_OF[rows // span, columns // span]
        self.length = span - 2
        self._first = beyond(_exit_cell(start, self.heading), self.heading)

    def cell(self, along: int, lane: int) -> Cell:
        return beyond(beyond(self._first, self.heading, along), (self.heading + 3) % 4, lane)

    def run(self, lane: int, first: int, last: int) -> None:
        self._lay(*((along, lane) for along in range(first - 1, last + 2)))

    def cross_over(self, along: int, lane: int, to_lane: int) -> None:
        self._lay((along - 1, lane), (along, lane), (along, to_lane), (along + 1, to_lane))

    def loop(self, lane: int, first: int, last: int) -> None:
        """A track that leaves the next lane towards lane 0 and joins it again."""
        inner = lane - 1 if lane > 0 else lane + 1
        self.cross_over(first, inner, lane)
        self.run(lane, first + 1, last - 1)
        self.cross_over(last, lane, inner)

    def dead_end(self, along: int, lane: int, outward: int) -> None:
        self._lay((along - outward, lane), (along, lane), (along - outward, lane))

    def turning_loop(self, along: int, outward: int) -> None:
        """A balloon from lane 0 round to lane 1."""
        shape = (-1, 0), (0, 0), (0, -1), (1, -1), (2, -1), (3, -1), (3, 0)
        half = [(along + outward * ahead, lane) for ahead, lane in shape]
        self._lay(*half, *((place, 1 - lane) for place, lane in reversed(half)))

    def _lay(self, *places: tuple[int, int]) -> None:
        self.track.lay([self.cell(*place) for place in places])


def _exit_cell(square: Cell, heading: int) -> Cell:
    return square[0] + _RIGHT_HAND_EXIT[heading][0], square[1] + _RIGHT_HAND_EXIT[heading][1]
