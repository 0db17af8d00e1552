"""Rules to measure a learned policy against. All but `rolling` see only the same observations."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from wayside_envs.cargo.observation import COMMON, COMMON_SIZE, OF_ACTION, WIDTH
from wayside_envs.cargo.scene import ACTIONS, LATER
from wayside_envs.compiled import Record, entry, inline
from wayside_envs.contract import Policy, Rows, Simulator

SURCHARGES = {
    # on networks with some services that have no limit, and on networks with none
    "price": (0.79, 0.09),
    "demand": (0.31, -0.11),
    "stake in a full departure": (0.24, 0.34),
    "orders to come": (0.07, 0.41),
    "savings of others": (-0.02, 1.44),
    "backlog": (-0.05, 1.22),
    "handling": (0.28, 1.71),
    "handling that others need more": (-0.17, -0.46),
    "scarce legs": (0.14, -0.85),
    "risk": (0.2, 1.34),
    "trouble": (0.1, 0.06),
    "crowding": (0.24, 1.39),
    "unbooked": (0.03, 7.8),
    "thin slack": (-0.03, 2.96),
    "missed deadline": (0.49, 2.73),
    "idle in a crowd": (-0.16, 1.5),
    "yielding": (0.32, 2.07),
    "kept": (-0.13, 0.57),
    "waiting": (0.92, 2.4),
}
"""Found by experiments/cargo_tuning.py. Where nobody else wants a shipment's spaces, most terms are 0."""
LEAST_FOR_WAITING = 0.01
"""Where time is free, waiting would otherwise tie with going."""
_COMMON, _OF_ACTION = (np.dtype([(name, "f4") for name in names]) for names in (COMMON, OF_ACTION))


def _feature(rows: Rows, name: str) -> np.ndarray:
    """Of each row and action."""
    return rows.observation[:, COMMON_SIZE + OF_ACTION.index(name) :: WIDTH]


def _least(feature: str, rows: Rows) -> np.ndarray:
    """The allowed action with the least of a squashed cost. It waits only if it must."""
    return np.where(rows.mask, _feature(rows, feature) + 2 * _feature(rows, "waits"), 4).argmin(axis=1)


def greedy(simulator: Simulator, seed: int) -> Policy:
    """Take the best itinerary that has room now."""
    return partial(_least, "extra")


def market(simulator: Simulator, seed: int) -> Policy:
    """Take the best itinerary at the prices at which the announced and the expected orders just fit."""
    return partial(_least, "market_extra")


def rolling(simulator: Simulator, seed: int) -> Policy:
    """Solve again with HiGHS whenever shipments choose, over all the orders that are known by then."""
    from wayside_envs.cargo.rolling import solve

    return partial(solve, simulator)


def congestion_aware(
    simulator: Simulator, seed: int, surcharges: Mapping[str, tuple[float, float]] = SURCHARGES
) -> Policy:
    """Take the best itinerary after surcharges for what it takes from other orders, for crowding and for risk."""
    rates = np.array([surcharges[name] for name in SURCHARGES], np.float64)

    def act(rows: Rows) -> np.ndarray:
        common = np.ascontiguousarray(rows.observation[:, :COMMON_SIZE], np.float32).view(_COMMON)[:, 0]
        own = np.ascontiguousarray(rows.observation[:, COMMON_SIZE:], np.float32).view(_OF_ACTION)
        return _least_surcharged(common, own, np.ascontiguousarray(rows.mask), rates)

    return act


def teacher(simulator: Simulator, seed: int) -> Policy:
    """`market`, but `congestion_aware` where every service has a limit, since prices know nothing of the pressure."""
    priced, careful = market(simulator, seed), congestion_aware(simulator, seed)
    return lambda rows: np.where(rows.observation[:, COMMON.index("all_limited")], careful(rows), priced(rows))


@entry
def _least_surcharged(common: np.ndarray, own: np.ndarray, mask: np.ndarray, rates: np.ndarray) -> np.ndarray:
    actions = np.zeros(len(mask), np.int64)
    for row in range(len(mask)):
        least, most_handling = np.inf, 0.0
        for action in range(1, len(ACTIONS)):
            most_handling = max(most_handling, _excess(own[row, action].handling))
        for action in range(len(ACTIONS)):
            total = _unsquash(own[row, action].extra) + LEAST_FOR_WAITING * own[row, action].waits
            for place, term in enumerate(_terms(common[row], own[row, action], action == LATER, most_handling)):
                total += rates[place, int(common[row].all_limited)] * term
            if mask[row, action] and total < least:
                least, actions[row] = total, action
    return actions


@inline
def _unsquash(value: float) -> float:
    return value / max(1.0 - abs(value), 1e-7)


@inline
def _excess(demand: float) -> float:
    """0 up to half of the capacity, and 2 from one and a half times on."""
    return min(max(2 * _unsquash(demand) - 1, 0.0), 2.0)


@inline
def _terms(common: Record, own: Record, is_later: bool, most_handling: float) -> tuple[float, ...]:
    """In the order of SURCHARGES."""
    demand, handling, urgency = _excess(own.demand), _excess(own.handling), 1.0 * common.urgency
    busy = max(own.last_load, min(demand, 1.0))
    return (
        _unsquash(own.price),
        demand,
        _unsquash(own.stake) * min(demand, 1.0),  # stake in a full departure
        1.0 * own.last_load * own.lead,  # orders to come
        busy * common.dearest,  # savings of others
        busy * own.idle,  # backlog
        handling,
        2 * handling * (1 - urgency),  # handling that others need more
        own.scarce_legs * min(busy + handling, 1.0),
        own.risk * urgency,
        1.0 * own.trouble,
        max(4.0 * own.stock - 1, 0.0),  # crowding
        1.0 * own.unbooked,
        urgency * (1 - min(max(2.0 * own.slack, 0.0), 1.0)),  # thin slack
        (own.slack < 0) * (1.0 - common.clock),  # missed deadline
        (own.idle + own.waits) * max(4.0 * common.stock - 1, 0.0),  # idle in a crowd
        (own.waits + is_later) * (1 - urgency) * most_handling,  # yielding
        1.0 * own.kept,
        own.waits * (1.0 + common.dearest),  # waiting
    )
