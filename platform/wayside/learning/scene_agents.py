"""What a centralized critic attends to: the latest observation of the other agents that are under way in a scene."""

import numpy as np

from wayside.learning.columns import AGENT_MASK, AGENTS, Batch
from wayside_envs.compiled import entry
from wayside_envs.contract import CHOOSING, Rows, Spec


class SceneAgents:
    def __init__(self, spec: Spec, scenes: int, agents: int, most: int) -> None:
        """A scene has up to `agents`, and a row gets up to `most` of them."""
        self._spec, self._most = spec, max(min(most, agents - 1), 1)
        self._latest = np.zeros((scenes, agents, spec.common_size + len(spec.groups)), np.float32)
        self._listed = np.zeros((scenes, agents), np.int64)
        """The first `_counts` of each scene are its live agents."""
        self._places = np.full((scenes, agents), -1, np.int64)
        self._counts = np.zeros(scenes, np.int64)

    def around(self, rows: Rows, rng: np.random.Generator) -> Batch:
        """Take in one call's rows. Where a scene has too many agents, each row gets an even spread of them."""
        groups = rows.group[:, None] == np.arange(len(self._spec.groups))
        self._latest[rows.scene, rows.agent] = np.hstack([rows.observation[:, : self._spec.common_size], groups])
        lists = self._listed, self._places, self._counts
        others = _others(rows.scene, rows.agent, rows.status, *lists, rng.random(len(rows.scene)), self._most)
        return {AGENTS: self._latest[rows.scene[:, None], others], AGENT_MASK: others >= 0}


@entry
def _others(
    scenes: np.ndarray,
    agents: np.ndarray,
    statuses: np.ndarray,
    listed: np.ndarray,
    places: np.ndarray,
    counts: np.ndarray,
    offsets: np.ndarray,
    most: int,
) -> np.ndarray:
    """For each row, other agents of its scene, and then -1. An agent counts from its first row through its last."""
    for row, scene in enumerate(scenes):
        if places[scene, agents[row]] < 0:
            listed[scene, counts[scene]], places[scene, agents[row]] = agents[row], counts[scene]
            counts[scene] += 1
    others = np.full((len(scenes), most), -1, np.int64)
    for row, scene in enumerate(scenes):
        present, own = counts[scene] - 1, places[scene, agents[row]]
        taken = min(present, most)
        for slot in range(taken):
            place = (slot * present + int(offsets[row] * present)) // taken
            others[row, slot] = listed[scene, place + (place >= own)]
    for row, scene in enumerate(scenes):
        if statuses[row] != CHOOSING:
            counts[scene] -= 1
            last, own = listed[scene, counts[scene]], places[scene, agents[row]]
            listed[scene, own], places[scene, last] = last, own
            places[scene, agents[row]] = -1
    return others
