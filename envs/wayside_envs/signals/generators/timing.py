"""Fixed-time plans by Webster's method, with a common cycle and offsets for a green wave."""

from dataclasses import replace

import numpy as np

from wayside_envs.signals.scenario import MAX_PHASES, NONE, STAGE, YELLOW, Network, group_starts

HEADWAY, SPACING = 1.35, 7.5
"""Cars leave a queue this many seconds apart, plus the time that these metres take at the movement's speed."""
YIELDING_RATE = 0.25
"""The share of that flow which a movement reaches while it gives way."""
LOST_TIME = 4.0
"""Of each phase."""
SHORTEST_CYCLE, LONGEST_CYCLE = 30, 120
BUSY = 0.9
"""The quantile of the intersections that sets the load and the cycle."""
PROGRESSION = 0.8
"""A platoon's speed, as a share of the limit."""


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


def saturation(network: Network, ratios: np.ndarray) -> float:
    """Demand over capacity at a busy intersection, with the longest cycle."""
    usable = 1 - LOST_TIME * network.intersections["phases"] / LONGEST_CYCLE
    return float(np.quantile(ratios.sum(axis=1) / usable, BUSY))


def with_plans(network: Network, ratios: np.ndarray, min_green: int) -> Network:
    """A phase that no lane needs is left out. The wave runs to the east and to the north."""
    used = ratios > 0
    counts, total = used.sum(axis=1), ratios.sum(axis=1)
    websters = (1.5 * LOST_TIME * counts + 5) / np.maximum(1 - total, 0.05)
    cycle = int(np.clip(np.quantile(websters, BUSY), SHORTEST_CYCLE, LONGEST_CYCLE))
    cycle = max(cycle, int(counts.max()) * (min_green + YELLOW) + min_green)

    shortest, longest = min_green + YELLOW, cycle - LOST_TIME * counts
    extra = np.maximum(ratios / total[:, None] * longest[:, None] + LOST_TIME - shortest, 1e-6) * used
    reached = extra.cumsum(axis=1) / extra.sum(axis=1, keepdims=True) * (cycle - shortest * counts)[:, None]
    greens = min_green + np.diff(reached.round(), axis=1, prepend=0)

    stages = np.zeros(used.sum(), STAGE)
    (stages["intersection"], stages["phase"]), stages["green"], stages["yellow"] = used.nonzero(), greens[used], YELLOW
    intersections = network.intersections.copy()
    speed = PROGRESSION * float(network.lanes["speed"].mean())
    intersections["offset"] = (intersections["x"] + intersections["y"]) / speed % cycle
    return replace(network, intersections=intersections, stages=stages)
