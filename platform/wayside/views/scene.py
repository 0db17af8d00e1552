"""One scene of a simulator, agent by agent: what all the views share."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from wayside.replays.picture import Painter
from wayside.replays.recording import viewer_of
from wayside.views.spaces import allowed, observations_of
from wayside_envs.contract import CHOOSING, Domain, Rows, Settings, Source
from wayside_envs.drawing import Viewer
from wayside_envs.errors import InputError


class Turn(NamedTuple):
    """One row."""

    observation: dict[str, np.ndarray]
    status: int
    group: str
    elapsed: float

    def info(self) -> dict[str, Any]:
        return {"group": self.group, "elapsed": self.elapsed}


class Scene:
    """Runs on until an agent has a choice or the episode is over."""

    def __init__(
        self, domain: Domain, sources: Sequence[Source], options: Settings, render_mode: str | None = None
    ) -> None:
        if render_mode not in (None, "rgb_array"):
            raise InputError(f"render_mode is {render_mode!r}; it must be 'rgb_array' or None")
        self.render_metadata = {"render_modes": ["rgb_array"] if domain.viewer else [], "render_fps": 10}
        self._viewer_class = viewer_of(domain) if render_mode else None
        self._drawing: tuple[Viewer, Painter] | None = None
        self.spec = domain.spec(options)
        prefix = self.spec.groups[0] if len(self.spec.groups) == 1 else "agent"
        self.names = [f"{prefix}_{index}" for index in range(max(source.max_agents for source in sources))]
        self.agent_count = 0
        self.choosing: dict[str, Turn] = {}
        self.summary = np.zeros(self.spec.summary_size, np.float32)
        self.metrics: dict[str, float] = {}
        """Empty until the episode is over."""
        self._sources = sources
        self._rng = np.random.default_rng()
        self._next: list[Any] = []
        self._simulator = domain.simulator(1, lambda _: self._next.pop() if self._next else None, options)
        self._running = False

    def reset(self, seed: int | None) -> None:
        """A seed gives the episode that `evaluate` plays for it, and settles the unseeded ones that follow."""
        if seed is None:
            seed = int(self._rng.integers(2**31))
        else:
            self._rng = np.random.default_rng(seed)
        scenario = self._sources[seed % len(self._sources)].draw(seed)
        self.agent_count, self._next, self.metrics = scenario.agent_count, [scenario], {}
        self._rewards: dict[str, float] = {}
        self._ended: dict[str, Turn] = {}
        self._run(self._simulator.reset())
        self._running, self._drawing = True, None

    def render(self) -> np.ndarray | None:
        """Height, width and colour, if there is a render mode. The pictures of one episode have one size."""
        if self._viewer_class is None:
            return None
        if not self.agent_count:
            raise RuntimeError("there is nothing to draw yet; call reset() first")
        if self._drawing is None:
            viewer = self._viewer_class(self._simulator)
            self._drawing = viewer, Painter(viewer.chart())
        viewer, painter = self._drawing
        return np.array(painter.paint(viewer.time(), viewer.frame()))

    def allowed(self, name: str, action: Any) -> Any:
        return allowed(self.spec, name, action, self.choosing[name].observation)

    def step(self, actions: dict[str, Any]) -> tuple[dict[str, float], dict[str, Turn]]:
        """Returns the rewards and the last rows that no earlier step has returned, those since the reset included."""
        if not self._running:
            raise RuntimeError("no episode is running; call reset() first")
        if self.choosing:
            if missing := [name for name in self.choosing if name not in actions]:
                raise ValueError(f"{missing[0]} has a choice to make, but was given no action")
            chosen = self._no_actions()
            chosen[self._choosing_rows] = [self.allowed(name, actions[name]) for name in self.choosing]
            self._run(self._simulator.step(chosen))
        self._running = bool(self.choosing)
        news = self._rewards, self._ended
        self._rewards, self._ended = {}, {}
        return news

    def _no_actions(self) -> np.ndarray:
        if self.spec.continuous:
            return np.zeros((self._row_count, len(self.spec.actions)), np.float32)
        return np.zeros(self._row_count, np.int64)

    def _run(self, rows: Rows) -> None:
        self._read(rows)
        while not self.choosing and not self.metrics:
            self._read(self._simulator.step(self._no_actions()))

    def _read(self, rows: Rows) -> None:
        self.choosing, self._choosing_rows, self._row_count = {}, [], len(rows.agent)
        observations = observations_of(self.spec, rows)
        columns = rows.agent, rows.status, rows.group, rows.reward, rows.elapsed
        for row, values in enumerate(zip(*(column.tolist() for column in columns), strict=True)):
            agent, status, group, reward, elapsed = values
            name = self.names[agent]
            turn = Turn(observations[row], status, self.spec.groups[group], elapsed)
            self._rewards[name] = self._rewards.get(name, 0.0) + reward
            if status == CHOOSING:
                self.choosing[name] = turn
                self._choosing_rows.append(row)
            else:
                self._ended[name] = turn
        self.summary = rows.summary[self._choosing_rows[0] if self.choosing else -1]
        if rows.episodes:
            self.metrics = rows.episodes[0].metrics
