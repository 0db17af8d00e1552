"""What a SUMO process sends to its parent, which never imports libsumo."""

from typing import NamedTuple

import numpy as np

from wayside_envs.signals.scenario import Network


class Wiring(NamedTuple):
    """How the parts of a `Network` are named in SUMO."""

    edges: tuple[str, ...]
    """By road."""
    states: tuple[tuple[str, ...], ...]
    """By intersection and phase: a letter for each of the signal's links."""
    links: dict[tuple[str, int], int]
    """By signal and link: the movement. Where links share an index, or a lane was left out, a like one."""


class Demand(NamedTuple):
    """As in a `Scenario`."""

    vehicles: np.ndarray
    routes: np.ndarray


class Survey(NamedTuple):
    begin: float
    network: Network
    wiring: Wiring
    types: np.ndarray
    demands: list[Demand]
    """One for each pass."""


class Reading(NamedTuple):
    """What the sensors report after a step. Losses are in seconds, by the movement that they are charged to."""

    sightings: list[tuple]
    passed: np.ndarray
    lost: np.ndarray
    lost_after: np.ndarray
