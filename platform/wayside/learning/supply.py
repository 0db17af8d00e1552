"""Which scenario each of a runner's scenes plays next."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wayside.learning.seeds import TRAINING_SEEDS
from wayside_envs.contract import Scenario, Source


class _Drawn(NamedTuple):
    source: int
    scenario: Scenario
    agents: int


class CappedSupply:
    """A `Supply` that leaves scenes empty while the runner has no room for the next scenario's agents."""

    def __init__(self, sources: Sequence[Source], max_agents: int) -> None:
        self._sources, self._max_agents = sources, max_agents
        self.clear()

    def clear(self) -> None:
        """Forget the scenes in progress."""
        self._playing: dict[int, _Drawn] = {}
        # A scenario that does not fit waits its turn. Drawing another would favour the small ones.
        self._waiting: _Drawn | None = None
        self.live_agents = 0

    def follow(self, weights: np.ndarray, rng: np.random.Generator) -> None:
        """Draw sources with these probabilities from now on."""
        self._cumulative, self._rng = np.cumsum(weights), rng

    def __call__(self, scene: int) -> Scenario | None:
        drawn = self._waiting or self._draw()
        if self._playing and self.live_agents + drawn.agents > self._max_agents:
            self._waiting = drawn
            return None
        self._waiting, self._playing[scene] = None, drawn
        self.live_agents += drawn.agents
        return drawn.scenario

    def finish(self, scene: int) -> int:
        """Free an ended scene's room, and return the index of its source."""
        drawn = self._playing.pop(scene)
        self.live_agents -= drawn.agents
        return drawn.source

    def _draw(self) -> _Drawn:
        source = int(self._cumulative.searchsorted(self._rng.random() * self._cumulative[-1], side="right"))
        scenario = self._sources[source].draw(int(self._rng.integers(TRAINING_SEEDS.start, TRAINING_SEEDS.stop)))
        return _Drawn(source, scenario, scenario.agent_count)
