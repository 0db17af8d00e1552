"""The planner's settings."""

from typing import NamedTuple


class Tuning(NamedTuple):
    """Prices are in points of penalty: a step late at the target costs 1."""

    effort: int = 40_000
    """Search states that may be spent on improvements for each step of the episode."""
    horizon: int = 30
    """Steps before its departure at which a train is first planned."""
    risk: float = 0.4
    """The share of the price of lateness that is paid for using up slack, which a breakdown may yet call for."""
    track_price: float = 0.04
    """For each cell of a route, and more on the wrong side. It stands for the trains that are not yet planned."""
    push_price: float = 4.0
    """What a search takes it to cost if it holds up another train for a step. A train that pushes ahead pays less."""
    greed: float = 0.2
    """By how much the search overrates the way still to go. More is quicker and less exact."""
    group: int = 6
    """The most trains that one attempt replans."""
    least_promise: float = 0.02
    """A train is left alone once its regret, divided by the square of the attempts on it, is below this."""
    cancels: bool = True
    """Whether a train stays off the map if running it would cost more penalty than cancelling it."""
