"""Which scenario each of a runner's scenes plays next."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wayside.learning.seeds import TRAINING_SEEDS
from wayside_envs.contract import Scenario, Source


class Drawn(NamedTuple):
    source: int
    scenario: Scenario
    agents: int
    number: int
    """Counts the runner's episodes from 0. Those of a group follow each other."""


class CappedSupply:
    """A `Supply` that leaves scenes empty while the runner has no room for the next scenario's agents."""

    def __init__(self, sources: Sequence[Source], max_agents: int, group_size: int = 1) -> None:
        """Each scenario is handed out `group_size` times, so that those episodes share their chance."""
        self._sources, self._max_agents, self._group_size = sources, max_agents, group_size
        self.playing: dict[int, Drawn] = {}
        # A scenario that does not fit waits its turn. Drawing another would favour the small ones.
        self._waiting: Drawn | None = None
        self.live_agents, self._started = 0, 0

    def follow(self, weights: np.ndarray, rng: np.random.Generator) -> None:
        """Draw sources with these probabilities from now on."""
        self._cumulative, self._rng = np.cumsum(weights), rng

    def __call__(self, scene: int) -> Scenario | None:
        drawn = self._waiting or self._draw()
        if self.playing and self.live_agents + drawn.agents > self._max_agents:
            self._waiting = drawn
            return None
        self.playing[scene] = drawn
        self.live_agents, self._started = self.live_agents + drawn.agents, self._started + 1
        self._waiting = drawn._replace(number=self._started) if self._started % self._group_size else None
        return drawn.scenario

    def finish(self, scene: int) -> Drawn:
        """Free an ended scene's room."""
        drawn = self.playing.pop(scene)
        self.live_agents -= drawn.agents
        return drawn

    def _draw(self) -> Drawn:
        source = int(self._cumulative.searchsorted(self._rng.random() * self._cumulative[-1], side="right"))
        scenario = self._sources[source].draw(int(self._rng.integers(TRAINING_SEEDS.start, TRAINING_SEEDS.stop)))
        return Drawn(source, scenario, scenario.agent_count, self._started)
