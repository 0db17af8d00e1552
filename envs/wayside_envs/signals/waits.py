"""The waits under a network's own plans, which the controller holds every policy to."""

from dataclasses import replace

import numpy as np

from wayside_envs.signals.scenario import MAX_RED, Network

MARGIN = 0.8
"""Pedestrians are held to this share of the plan's mean wait. The rest is for crowds, and for walks in step with it."""


def with_planned_waits(network: Network) -> Network:
    """Sets each crossing's `mean_wait`, for people who come at random, and each intersection's `max_red`."""
    links, intersections = network.links.copy(), network.intersections.copy()
    plans, stages = network.plans, network.stages
    intersections["max_red"], links["mean_wait"] = MAX_RED, MAX_RED
    ends = np.append(plans["first_stage"][1:], len(stages))
    has_crossings = np.bincount(links["intersection"], links["is_walk"])[plans["intersection"]] > 0
    firsts = links["intersection"].searchsorted(np.arange(len(intersections) + 1))
    for number in np.flatnonzero(has_crossings | (plans["cycle"] > MAX_RED)).tolist():
        plan = plans[number]
        own, signal = stages[plan["first_stage"] : ends[number]], intersections[plan["intersection"]]
        for link in links[firsts[plan["intersection"]] : firsts[plan["intersection"] + 1]]:
            if plan["cycle"] > MAX_RED:
                signal["max_red"] = max([signal["max_red"], *_reds(own, link, "green")[0]])
            if link["is_walk"] and (found := _reds(own, link, "shortest"))[0]:
                mean = MARGIN * sum(red**2 for red in found[0]) / (2 * found[1])
                link["mean_wait"] = min(link["mean_wait"], mean)
    return replace(network, links=links, intersections=intersections)


def _reds(stages: np.ndarray, link: np.void, length: str) -> tuple[list[int], int]:
    """The seconds from each of a link's greens to the next, and the cycle, where the stages last this field's time."""
    greens, time, phases, is_walk = [], 0, int(link["green"]), bool(link["is_walk"])
    for phase, green, change, walk in stages[["phase", length, "yellow", "walk"]].tolist():
        if phases >> phase & 1 and (walk or not is_walk):
            greens.append((time, time + (min(walk, green) if is_walk else green)))
        time += green + change
    following = greens[1:] + greens[:1]
    return [(start - end) % time for (_, end), (start, _) in zip(greens, following, strict=True)], time
