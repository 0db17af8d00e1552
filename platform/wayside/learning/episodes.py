"""The episodes that a runner has under way, as RLlib's results and callbacks know them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from wayside_envs.compiled import entry
from wayside_envs.contract import CHOOSING, Rows, Scenario

HOOKS = ("on_episode_created", "on_episode_start", "on_episode_step", "on_episode_end")
RETURN, STEPS, DECISIONS = range(3)


@dataclass
class TrainingEpisode:
    """What episode callbacks get. A step is a moment at which some agent of the scene chooses."""

    id_: str
    scenario: Scenario
    totals: np.ndarray
    rows: Rows | None = None
    """The scene's latest."""
    metrics: dict[str, float] = field(default_factory=dict)
    """The domain's, once the episode is done."""
    custom_data: dict[str, Any] = field(default_factory=dict)
    """For the callback's own use."""

    def __len__(self) -> int:
        return int(self.totals[STEPS])

    def __bool__(self) -> bool:
        return True

    @property
    def is_done(self) -> bool:
        return bool(self.metrics)

    def get_return(self) -> float:
        """The domain's rewards, summed over all agents."""
        return float(self.totals[RETURN])

    def env_steps(self) -> int:
        return len(self)

    def agent_steps(self) -> int:
        return int(self.totals[DECISIONS])


class Episodes:
    def __init__(self, scenes: int, hooks: dict[str, Callable[..., None]]) -> None:
        """`hooks` has those of `HOOKS` that some callback listens to."""
        self.totals = np.zeros((scenes, 3))
        """Of each scene's episode so far."""
        self._hooks = hooks
        self._playing: dict[int, TrainingEpisode] = {}

    def start(self, scene: int, name: str, scenario: Scenario) -> None:
        self.totals[scene] = 0
        self._playing[scene] = TrainingEpisode(name, scenario, self.totals[scene])
        self._call("on_episode_created", scene)
        self._call("on_episode_start", scene)

    def record(self, rows: Rows) -> tuple[int, int]:
        """Returns the steps and the decisions that these rows begin."""
        counts = add_to_totals(rows.scene, rows.status, rows.reward, self.totals)
        stepping = "on_episode_step" in self._hooks
        for scene in np.unique(rows.scene).tolist() if stepping else ():
            self._playing[scene].rows = rows.take(rows.scene == scene)
            self._call("on_episode_step", scene)
        return counts

    def end(self, scene: int, rows: Rows, metrics: dict[str, float]) -> TrainingEpisode:
        episode = self._playing[scene]
        episode.totals, episode.metrics = episode.totals.copy(), metrics
        if "on_episode_end" in self._hooks:
            episode.rows = rows.take(rows.scene == scene)
            self._call("on_episode_end", scene)
        return self._playing.pop(scene)

    def _call(self, hook: str, scene: int) -> None:
        if hook in self._hooks:
            self._hooks[hook](episode=self._playing[scene], env_index=scene)


@entry
def add_to_totals(scenes: np.ndarray, statuses: np.ndarray, rewards: np.ndarray, totals: np.ndarray) -> tuple[int, int]:
    steps, decisions, counted = 0, 0, -1
    for row, scene in enumerate(scenes):
        totals[scene, RETURN] += rewards[row]
        if statuses[row] == CHOOSING:
            totals[scene, DECISIONS] += 1
            decisions += 1
            if scene != counted:
                totals[scene, STEPS] += 1
                steps, counted = steps + 1, scene
    return steps, decisions
