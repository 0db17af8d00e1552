"""Fixed-time plans by Webster's method, with a common cycle and offsets for a green wave."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wayside_envs.signals.scenario import MAX_PHASES, NONE, SHORTEST_WALK, STAGE, Network, group_starts
from wayside_envs.signals.waits import with_planned_waits

HEADWAY, SPACING = 1.35, 7.5
"""Cars leave a queue this many seconds apart, plus the time that these metres take at the movement's speed."""
YIELDING_RATE = 0.25
"""The share of that flow which a movement reaches while it gives way."""
START_UP = 1
"""Each phase loses this, and the time between two greens."""
SHORTEST_CYCLE, LONGEST_CYCLE = 30, 120
BUSY = 0.9
"""The quantile of the intersections that sets the load and the cycle."""
PROGRESSION = 0.8
"""A platoon's speed, as a share of the limit."""


class Timings(NamedTuple):
    """Of the links for vehicles."""

    min_green: int
    yellow: int
    clearance: int


def flow_ratios(network: Network, flows: np.ndarray) -> np.ndarray:
    """By intersection and phase: the share of all time that it must be green, for these flows by movement."""
    ratios, movements = np.zeros((len(network.intersections), MAX_PHASES)), network.movements
    green, protected = (movements[name][:, None] >> np.arange(MAX_PHASES) & 1 for name in ("green", "protected"))
    with np.errstate(divide="ignore"):
        needs = (flows * (HEADWAY + SPACING / movements["speed"]))[:, None] / np.maximum(
            protected, YIELDING_RATE * green
        )
    lanes = np.flatnonzero(network.lane_signal != NONE)
    firsts = group_starts(movements["source"], len(network.lanes))
    # What each lane would need of a phase, were that its only one. Lanes with few phases to choose from come first.
    lane_needs = np.array([needs[firsts[lane] : firsts[lane + 1]].sum(axis=0) for lane in lanes])
    for index in np.isfinite(lane_needs).sum(axis=1).argsort(kind="stable"):
        own, need = ratios[network.lane_signal[lanes[index]]], lane_needs[index]
        if np.isfinite(need).any():
            own[need.argmin()] += max(0, 1 - (own / need).sum()) * need.min()
    return ratios


def saturation(network: Network, ratios: np.ndarray, timings: Timings) -> float:
    """Demand over capacity at a busy intersection, with the longest cycle."""
    walks = _walk_times(network, timings) * (ratios == 0)
    lost = (timings.clearance + START_UP) * network.intersections["phases"] + walks.sum(axis=1)
    return float(np.quantile(ratios.sum(axis=1) / np.maximum(1 - lost / LONGEST_CYCLE, 0.1), BUSY))


def _walk_times(network: Network, timings: Timings) -> np.ndarray:
    """By intersection and phase: the green that it takes for its crossings to be walked and cleared, or 0."""
    times, links = np.zeros((len(network.intersections), MAX_PHASES), int), network.links[network.links["is_walk"]]
    needs = SHORTEST_WALK + np.maximum(links["clearance"] - timings.clearance, 0)
    np.maximum.at(times, links["intersection"], needs[:, None] * (links["green"][:, None] >> np.arange(MAX_PHASES) & 1))
    return times


def with_plans(network: Network, ratios: np.ndarray, timings: Timings) -> Network:
    """A phase that nobody needs is left out. The wave runs to the east and to the north, or mirrored."""
    walks, lost_time = _walk_times(network, timings), timings.clearance + START_UP
    used = (ratios > 0) | (walks > 0)
    counts, total = used.sum(axis=1), ratios.sum(axis=1)
    least = np.maximum(timings.min_green, walks)
    shortest = (least + timings.clearance) * used
    websters = (1.5 * lost_time * counts + 5) / np.maximum(1 - total, 0.05)
    cycle = int(np.clip(np.quantile(websters, BUSY), SHORTEST_CYCLE, LONGEST_CYCLE))
    cycle = max(cycle, int(shortest.sum(axis=1).max()) + timings.min_green)

    longest = cycle - lost_time * counts
    extra = np.maximum(ratios / total[:, None] * longest[:, None] + lost_time - shortest, 1e-6) * used
    reached = extra.cumsum(axis=1) / extra.sum(axis=1, keepdims=True) * (cycle - shortest.sum(axis=1))[:, None]
    greens = least + np.diff(reached.round(), axis=1, prepend=0)

    stages, places = np.zeros(used.sum(), STAGE), network.intersections
    (stages["intersection"], stages["phase"]), stages["yellow"] = used.nonzero(), timings.clearance
    stages["green"] = stages["shortest"] = stages["longest"] = greens[used]
    stages["walk"] = ((greens - walks + SHORTEST_WALK) * (walks > 0))[used]
    speed = PROGRESSION * float(network.lanes["speed"].mean())
    stages["offset"] = ((abs(places["x"]) + places["y"]) / speed % cycle)[stages["intersection"]]
    links = network.links.copy()
    for name, seconds in timings._asdict().items():
        links[name][~links["is_walk"]] = seconds
    links["min_green"][links["is_walk"]] = SHORTEST_WALK
    return with_planned_waits(replace(network, stages=stages, links=links))
