"""The rules under Flatland's own actions. They read `observation: routes`, whichever the policy gets."""

import numpy as np

from wayside_envs.contract import Policy, Rows
from wayside_envs.rail.direct import observation as seen
from wayside_envs.rail.direct.simulator import DirectSimulator
from wayside_envs.rail.network import DO_NOTHING, STOP
from wayside_envs.rail.observation import BRIEF, SHORT, unsquash

OFF_MAP, AT_PLATFORM, EARLY, WAITED = map(seen.FEATURES.index, ("off_map", "at_platform", "early", "waited"))
SHORT_DETOUR = 0.8
"""Ten cells, squashed. `greedy` goes this far out of its way at once, and further the longer it has waited."""


def drive(simulator: DirectSimulator, is_careful: bool) -> Policy:
    """Serve every stop, and take the cheapest way. A careful train also needs room to let others pass."""

    def act(rows: Rows) -> np.ndarray:
        routes = simulator.routes(rows)
        ways = routes[:, seen.COMMON :].reshape(len(routes), seen.ACTION_COUNT, seen.WAY_SIZE)
        is_open = rows.mask & (ways[..., seen.MOVES] > 0) & (routes[:, [AT_PLATFORM]] + routes[:, [EARLY]] == 0)
        is_open[:, DO_NOTHING] = False
        cost = unsquash(ways[..., seen.DETOUR].clip(max=1.999), BRIEF) + unsquash(ways[..., seen.CLOSED], SHORT)
        if is_careful:
            is_open &= ways[..., seen.REFUGE] > 0
            is_open &= ways[..., [seen.OCCUPIED, seen.RIVAL_FIRST, seen.DEADLOCK_NEAR]].sum(axis=2) == 0
            is_open &= ways[..., seen.DETOUR] <= np.maximum(routes[:, [WAITED]], SHORT_DETOUR)
        waiting = np.where(rows.mask[:, STOP] & (routes[:, OFF_MAP] == 0), STOP, DO_NOTHING)
        return np.where(is_open.any(axis=1), np.where(is_open, cost, np.inf).argmin(axis=1), waiting)

    return act
