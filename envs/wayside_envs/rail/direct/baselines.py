"""The rules under Flatland's own actions. They read `observation: routes`, whichever the policy gets."""

import numpy as np

from wayside_envs.contract import Policy, Rows
from wayside_envs.rail.direct import observation as seen
from wayside_envs.rail.direct.simulator import DirectSimulator
from wayside_envs.rail.network import DO_NOTHING, STOP
from wayside_envs.rail.observation import BRIEF, SHORT, unsquash

OFF_MAP, AT_PLATFORM, EARLY, WAITED = map(seen.FEATURES.index, ("off_map", "at_platform", "early", "waited"))
EXPOSED = seen.FEATURES.index("exposed")
SHORT_DETOUR = 0.8
"""Ten cells, squashed. `greedy` goes this far out of its way at once, and further the longer it has waited."""
LONG_STALL = 0.3
"""Five steps, squashed. `greedy` stays off the map while a train on its way has stood for longer."""


def drive(simulator: DirectSimulator, is_careful: bool) -> Policy:
    """Serve every stop, and take the cheapest way. A careful train also needs room to let others pass."""

    def act(rows: Rows) -> np.ndarray:
        routes = simulator.routes(rows)
        ways = routes[:, seen.COMMON :].reshape(len(routes), seen.ACTION_COUNT, seen.WAY_SIZE)
        is_open = rows.mask & (ways[..., seen.MOVES] > 0) & (routes[:, [AT_PLATFORM]] + routes[:, [EARLY]] == 0)
        is_open[:, DO_NOTHING] = False
        cost = unsquash(ways[..., seen.DETOUR].clip(max=1.999), BRIEF) + unsquash(ways[..., seen.CLOSED], SHORT)
        if is_careful:
            is_safe, is_free = _safe_ways(routes, ways)
            is_open &= is_safe & (ways[..., seen.DETOUR] <= np.maximum(routes[:, [WAITED]], SHORT_DETOUR))
            cost = ways[..., seen.DETOUR] + ways[..., seen.CLOSED] + ways[..., seen.OCCUPIED] + 3 * ~is_free
        waiting = np.where(rows.mask[:, STOP] & (routes[:, OFF_MAP] == 0), STOP, DO_NOTHING)
        return np.where(is_open.any(axis=1), np.where(is_open, cost, np.inf).argmin(axis=1), waiting)

    return act


def _safe_ways(routes: np.ndarray, ways: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Those that `greedy` may take, and those whose next section is free."""
    is_free = (ways[..., seen.SECTION_OPPOSED] + ways[..., seen.SECTION_RIVAL] == 0) & (ways[..., seen.ROOM] > 0)
    has_refuge = (ways[..., seen.REFUGE] > 0) & (ways[..., seen.RIVAL_FIRST] == 0)
    may_enter = has_refuge & (ways[..., seen.STALLED] < LONG_STALL)
    is_safe = (is_free | (has_refuge & (routes[:, [EXPOSED]] > 0))) & (may_enter | (routes[:, [OFF_MAP]] == 0))
    return is_safe & (ways[..., seen.DEADLOCK_NEAR] == 0), is_free
