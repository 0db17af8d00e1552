"""Rules to measure a learned policy against. They see only the same observations."""

from collections.abc import Mapping

import numpy as np

from wayside_envs.cargo.observation import COMMON, COMMON_SIZE, OF_ACTION, WIDTH, unsquash
from wayside_envs.cargo.scene import ACTIONS, LATER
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


def _feature(rows: Rows, name: str) -> np.ndarray:
    """Of each row and action."""
    return rows.observation[:, COMMON_SIZE + OF_ACTION.index(name) :: WIDTH]


def greedy(simulator: Simulator, seed: int) -> Policy:
    """Take the best itinerary that has room now."""
    return lambda rows: np.where(rows.mask, _feature(rows, "extra") + 2 * _feature(rows, "waits"), 4).argmin(axis=1)


def congestion_aware(
    simulator: Simulator, seed: int, surcharges: Mapping[str, tuple[float, float]] = SURCHARGES
) -> Policy:
    """Take the best itinerary after surcharges for what it takes from other orders, for crowding and for risk."""
    table = np.array([*surcharges.values()], np.float32)

    def act(rows: Rows) -> np.ndarray:
        terms = _terms(rows)
        rates = table[:, rows.observation[:, COMMON.index("all_limited")].astype(np.intp), None]
        totals = unsquash(_feature(rows, "extra")) + (rates * [terms[name] for name in surcharges]).sum(axis=0)
        return np.where(rows.mask, totals + LEAST_FOR_WAITING * _feature(rows, "waits"), np.inf).argmin(axis=1)

    return act


def _terms(rows: Rows) -> dict[str, np.ndarray]:
    own = {name: np.ascontiguousarray(_feature(rows, name)) for name in OF_ACTION}
    common = {name: rows.observation[:, index, None] for index, name in enumerate(COMMON)}
    demand, handling = (np.clip(2 * unsquash(own[name]) - 1, 0, 2) for name in ("demand", "handling"))
    urgency, waits, busy = common["urgency"], own["waits"], np.maximum(own["last_load"], np.minimum(demand, 1))
    puts_off = waits + (np.arange(len(ACTIONS)) == LATER)
    return {
        "price": unsquash(own["price"]),
        "demand": demand,
        "stake in a full departure": unsquash(own["stake"]) * np.minimum(demand, 1),
        "orders to come": own["last_load"] * own["lead"],
        "savings of others": busy * common["dearest"],
        "backlog": busy * own["idle"],
        "handling": handling,
        "handling that others need more": 2 * handling * (1 - urgency),
        "scarce legs": own["scarce_legs"] * np.minimum(busy + handling, 1),
        "risk": own["risk"] * urgency,
        "trouble": own["trouble"],
        "crowding": np.maximum(4 * own["stock"] - 1, 0),
        "unbooked": own["unbooked"],
        "thin slack": urgency * (1 - np.clip(2 * own["slack"], 0, 1)),
        "missed deadline": (own["slack"] < 0) * (1 - common["clock"]),
        "idle in a crowd": (own["idle"] + waits) * np.maximum(4 * common["stock"] - 1, 0),
        "yielding": puts_off * (1 - urgency) * handling[:, 1:].max(axis=1, keepdims=True),
        "kept": own["kept"],
        "waiting": waits * (1 + common["dearest"]),
    }
