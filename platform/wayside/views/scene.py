"""One scene of a simulator, agent by agent: what all the views share."""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from wayside.replays.picture import Painter
from wayside.replays.recording import viewer_of
from wayside_envs.contract import CHOOSING, Domain, Rows, Settings, Source
from wayside_envs.drawing import Viewer
from wayside_envs.errors import InputError

LARGEST = np.finfo(np.float32).max


class Turn(NamedTuple):
    """One row."""

    observation: np.ndarray
    mask: np.ndarray
    status: int
    group: str
    elapsed: float

    def masked_observation(self) -> dict[str, np.ndarray]:
        return {"observation": self.observation, "action_mask": self.mask}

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

    def box(self, size: int) -> spaces.Box:
        return spaces.Box(-LARGEST, LARGEST, (size,), np.float32)

    def masked_space(self) -> spaces.Dict:
        mask = spaces.Box(0, 1, (len(self.spec.actions),), np.int8)
        return spaces.Dict(observation=self.box(self.spec.observation_size), action_mask=mask)

    def action_space(self) -> spaces.Discrete:
        return spaces.Discrete(len(self.spec.actions))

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

    def allowed(self, name: str, action: Any) -> int:
        """The action if the agent may take it, and else the first that it may take."""
        mask = self.choosing[name].mask
        index = operator.index(action)
        if not 0 <= index < len(mask):
            raise ValueError(f"the action of {name} is {index}; it must be from 0 to {len(mask) - 1}")
        return index if mask[index] else int(mask.argmax())

    def step(self, actions: dict[str, Any]) -> tuple[dict[str, float], dict[str, Turn]]:
        """Returns the rewards and the last rows that no earlier step has returned, those since the reset included."""
        if not self._running:
            raise RuntimeError("no episode is running; call reset() first")
        if self.choosing:
            if missing := [name for name in self.choosing if name not in actions]:
                raise ValueError(f"{missing[0]} has a choice to make, but was given no action")
            chosen = np.zeros(self._row_count, np.int64)
            chosen[self._choosing_rows] = [self.allowed(name, actions[name]) for name in self.choosing]
            self._run(self._simulator.step(chosen))
        self._running = bool(self.choosing)
        news = self._rewards, self._ended
        self._rewards, self._ended = {}, {}
        return news

    def _run(self, rows: Rows) -> None:
        self._read(rows)
        while not self.choosing and not self.metrics:
            self._read(self._simulator.step(np.zeros(self._row_count, np.int64)))

    def _read(self, rows: Rows) -> None:
        self.choosing, self._choosing_rows, self._row_count = {}, [], len(rows.agent)
        masks = rows.mask.view(np.int8)
        columns = rows.agent, rows.status, rows.group, rows.reward, rows.elapsed
        for row, values in enumerate(zip(*(column.tolist() for column in columns), strict=True)):
            agent, status, group, reward, elapsed = values
            name = self.names[agent]
            turn = Turn(rows.observation[row], masks[row], status, self.spec.groups[group], elapsed)
            self._rewards[name] = self._rewards.get(name, 0.0) + reward
            if status == CHOOSING:
                self.choosing[name] = turn
                self._choosing_rows.append(row)
            else:
                self._ended[name] = turn
        self.summary = rows.summary[0]
        if rows.episodes:
            self.metrics = rows.episodes[0].metrics
