"""Which sources of scenarios to train on now."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wayside.config.schema import CurriculumSettings

FAST_RATE, SLOW_RATE = 0.3, 0.1
"""How quickly a source's two running means follow its score. The gap between them is its learning progress."""


class Curriculum:
    """Sources are numbered through all stages, in order. Nothing here is random."""

    def __init__(self, settings: CurriculumSettings, stage_sizes: Sequence[int], names: Sequence[str] = ()) -> None:
        """`names` is for stages that come from a folder, which the settings do not list."""
        self._settings = settings
        self._sizes = np.array(stage_sizes)
        self._stage_of = np.repeat(np.arange(len(stage_sizes)), stage_sizes)
        if isinstance(settings.stages, list):
            names = [stage.name for stage in settings.stages]
        self._names = names or [f"file {number + 1}" for number in range(len(stage_sizes))]
        self._fast, self._slow = np.zeros((2, len(self._stage_of)))
        self._updates = np.zeros(len(self._stage_of), np.int64)
        self._recent: list[float] = []
        self._enter(0)

    @property
    def stage_name(self) -> str:
        return self._names[self.stage]

    @property
    def score(self) -> float:
        """The mean of the current stage's latest episodes; NaN before the first."""
        return float(np.mean(self._recent)) if self._recent else math.nan

    def weights(self) -> np.ndarray:
        """The probability of each source."""
        if self._settings.mode == "adaptive":
            return self._adaptive_weights()
        shares = np.zeros(len(self._sizes))
        shares[: self.stage] = self._settings.rehearsal / max(self.stage, 1)
        shares[self.stage] = 1 - shares.sum()
        return (shares / self._sizes)[self._stage_of]

    def record(self, source_indices: ArrayLike, scores: ArrayLike, decisions: int) -> None:
        """Take one iteration's finished episodes and its number of decisions, and advance if the stage is over."""
        sources, values = np.asarray(source_indices, np.int64), np.asarray(scores, np.float64)
        self._track_progress(sources, values)
        rule = self._settings.rule(self.stage)
        self._recent = [*self._recent, *values[self._stage_of[sources] == self.stage].tolist()][-rule.window :]
        self._decisions += int(decisions)
        mastered = rule.score is not None and len(self._recent) == rule.window and self.score >= rule.score
        spent = rule.decisions is not None and self._decisions >= rule.decisions
        if (mastered or spent) and self.stage + 1 < len(self._sizes):
            self._enter(self.stage + 1)

    def state(self) -> dict[str, Any]:
        return {
            "stage": self.stage,
            "decisions": self._decisions,
            "recent": list(self._recent),
            "fast": self._fast.tolist(),
            "slow": self._slow.tolist(),
            "updates": self._updates.tolist(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.stage, self._decisions, self._recent = state["stage"], state["decisions"], list(state["recent"])
        self._fast, self._slow, self._updates = (np.array(state[name]) for name in ("fast", "slow", "updates"))

    def _enter(self, stage: int) -> None:
        # In adaptive mode, a stage without a rule does not hold back the next.
        adaptive = self._settings.mode == "adaptive"
        while adaptive and stage + 1 < len(self._sizes) and not self._settings.rule(stage).is_set:
            stage += 1
        self.stage = stage
        self._decisions = 0
        self._recent = []

    def _track_progress(self, sources: np.ndarray, scores: np.ndarray) -> None:
        counts = np.bincount(sources, minlength=len(self._stage_of))
        seen = counts > 0
        means = np.bincount(sources, scores, len(counts))[seen] / counts[seen]
        for running, rate in ((self._fast, FAST_RATE), (self._slow, SLOW_RATE)):
            running[seen] += np.where(self._updates[seen] == 0, 1, rate) * (means - running[seen])
        self._updates += seen

    def _adaptive_weights(self) -> np.ndarray:
        opened = self._stage_of <= self.stage
        progress = np.abs(self._fast - self._slow) * opened
        # A source whose progress cannot be told yet counts as much as the best.
        progress[opened & (self._updates < 2)] = progress.max() or 1
        even = opened / opened.sum()
        if not progress.any():
            return even
        return self._settings.floor * even + (1 - self._settings.floor) * progress / progress.sum()
