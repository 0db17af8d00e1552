"""What a SUMO process sends to its parent, which never imports libsumo."""

from typing import NamedTuple

import numpy as np

from wayside_envs.signals.scenario import Network


class Way(NamedTuple):
    movement: int
    edges: tuple[str, str]
    lane: str


class Wiring(NamedTuple):
    """How the parts of a `Network` are named in SUMO."""

    edges: tuple[str, ...]
    """By road."""
    first_links: dict[str, int]
    """By signal: the place of its first link among all."""
    ways: dict[tuple[str, int], list[Way]]
    """By signal and link: the movements that obey it."""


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
    stops: np.ndarray
    walkers: np.ndarray


class Reading(NamedTuple):
    """What the sensors report after an interval."""

    sightings: np.ndarray
    by_movement: np.ndarray
    """The vehicles that passed it, and the seconds lost before and after it."""
    occupied: list[int]
    """Links."""
    waiting: list[int]
    """The link of each pedestrian at a kerb."""
    arrived: list[int]
