"""A toy domain with all that the contract can carry: continuous actions, entities, an image and names."""

from typing import ClassVar

import numpy as np

from toy_domains import ToyDomain
from wayside_envs.contract import CHOOSING, ENDED, Spec


def remembering(simulator, seed):
    """Steers by the sum of all that it has been shown, so a row that is missed or repeated changes its score."""
    total = 0.0

    def policy(rows):
        nonlocal total
        total += rows.observation.sum() + rows.entities[rows.entity_mask].sum() + rows.image.mean()
        return np.sin(total + rows.agent[:, None] + np.arange(2)).astype(np.float32)

    return policy


class Drones(ToyDomain):
    """Drone i sees i others, and only the even ones may climb. In the third round nobody has a choice."""

    name = "drones"
    baselines: ClassVar = {"remembering": remembering}
    sizes = Spec(
        observation_size=4,
        summary_size=1,
        actions=("turn", "climb"),
        action_features=1,
        features=("round", "wind"),
        action_feature_names=("effort",),
        entities=2,
        entity_features=("distance",),
        image=(20, 2, 1),
        continuous=True,
    )

    def play(self, count, rng):
        score = 0.0
        for round_number in range(6):
            agents = {2: [0], 0: range(count), 1: range(count)}.get(round_number, range(1, count))
            rows = self.rows(list(agents), ENDED if round_number in (2, 5) else CHOOSING)
            rows.observation[:] = round_number, rng.integers(9), 0.25, 0.5
            rows.mask[:, 1], rows.image[:] = rows.agent % 2 == 0, np.arange(20)[:, None, None]
            rows.entity_mask[:] = np.arange(2)[::-1] < rows.agent[:, None]
            rows.entities[..., 0] = np.where(rows.entity_mask, [3, 7], np.nan)
            if round_number == 5:
                return rows, score
            actions = yield rows
            score += (actions * rows.mask * [1, 10])[rows.status == CHOOSING].sum()


DRONES = Drones()
