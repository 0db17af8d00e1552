"""The announced orders that want the same space as a choosing shipment, as its entities."""

import numpy as np

from wayside_envs.cargo.market import price_of, quote_trip
from wayside_envs.cargo.observation import COST_SCALE, squash
from wayside_envs.cargo.scenario import NONE
from wayside_envs.cargo.scene import ACTIONS, KEEP, UNLIMITED, Scene
from wayside_envs.compiled import inline

RIVALS = 8
OF_RIVAL = "size", "share", "saving", "urgency", "release", "is_marginal", "space_price", "space_free", "space_lead"


@inline
def describe_rivals(
    scene: Scene, index: int, first: int, mask: np.ndarray, entities: np.ndarray, is_there: np.ndarray
) -> None:
    """For the dearest space of each action: the order that gains most from it, and the one that is most in doubt."""
    cargo, held, rules, now, count = scene.cargo[index], scene.trips[index], scene.rules[0], scene.control[0].step, 0
    for action in range(held.count == 0, len(ACTIONS) if rules.has_market else 0):
        if not mask[action]:
            continue
        _, number = quote_trip(scene, held if action == KEEP else scene.trips[first + action])
        space, quote = scene.spaces[number], scene.quotes[number]
        for is_marginal in range(2 * (number != UNLIMITED)):
            other = quote.marginal if is_marginal else quote.keenest
            if (
                other == NONE
                or count == RIVALS
                or scene.hops[cargo.terminal, scene.cargo[other].terminal] > rules.radius
            ):
                continue
            rival, seen, scale = scene.cargo[other], entities[count], COST_SCALE * rules.unit
            seen[0] = squash(rival.size, cargo.size)
            seen[1] = quote.marginal_share if is_marginal else quote.keenest_share
            seen[2] = squash(rival.bid, scale)
            seen[3] = squash(rules.late * rival.priority * rules.pace, rules.unit)
            seen[4] = squash(rival.release - now, rules.pace)
            seen[5] = is_marginal
            seen[6] = squash(price_of(scene, quote.discount), scale)
            seen[7] = 1 - cargo.size / max(space.capacity - space.load, cargo.size)
            seen[8] = squash(space.step - now, 2 * rules.pace)
            count += 1
    for place in range(RIVALS):
        is_there[place] = place < count
