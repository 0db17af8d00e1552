"""Which sources of scenarios to train on now."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wayside.config import Experiment
from wayside.config.schema import CurriculumSettings
from wayside.evaluate import evaluate
from wayside.learning.seeds import TRAINING_SEEDS

FAST_RATE, SLOW_RATE = 0.3, 0.1
"""How quickly a source's two running means follow its score. The gap between them is its learning progress."""
RIVAL_EPISODES = 32
MOST_LEAD = 1.0
"""In standard deviations of the rival's scores. A larger lead or lag changes a source's weight no further."""


class Curriculum:
    """Sources are numbered through all stages, in order. Nothing here is random."""

    def __init__(
        self,
        settings: CurriculumSettings,
        stage_sizes: Sequence[int],
        names: Sequence[str] = (),
        rival_scores: Callable[[int], Sequence[float]] | None = None,
    ) -> None:
        """`names` is for stages that come from a folder. `rival_scores` plays some episodes of a source."""
        self._settings, self._rival_scores = settings, rival_scores and cache(rival_scores)
        self._sizes = np.array(stage_sizes)
        self._stage_of = np.repeat(np.arange(len(stage_sizes)), stage_sizes)
        if isinstance(settings.stages, list):
            names = [stage.name for stage in settings.stages]
        self._names = names or [f"file {number + 1}" for number in range(len(stage_sizes))]
        self._fast, self._slow = np.zeros((2, len(self._stage_of)))
        self._updates = np.zeros(len(self._stage_of), np.int64)
        self._recent: list[float] = []
        self._enter(0)

    @classmethod
    def of(cls, experiment: Experiment) -> "Curriculum":
        settings = experiment.config.curriculum
        rival_scores = partial(_play_rival, experiment, settings.rival) if settings.rival else None
        return cls(settings, [*map(len, experiment.stages)], experiment.stage_names, rival_scores)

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
        weights = (shares / self._sizes)[self._stage_of]
        if self._rival_scores and len(sources := np.flatnonzero(self._stage_of == self.stage)) > 1:
            need = np.exp([-2 * self._lead(source, self._rival_scores(source)) for source in sources.tolist()])
            weights[sources] *= self._settings.floor + (1 - self._settings.floor) * need / need.mean()
        return weights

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

    def _lead(self, source: int, rival_scores: Sequence[float]) -> float:
        """A source that has not been played counts as level."""
        lead = (self._slow[source] - np.mean(rival_scores)) / max(np.std(rival_scores), 1e-9)
        return float(np.clip(lead, -MOST_LEAD, MOST_LEAD)) if self._updates[source] else 0

    def _adaptive_weights(self) -> np.ndarray:
        opened = self._stage_of <= self.stage
        progress = np.abs(self._fast - self._slow) * opened
        # A source whose progress cannot be told yet counts as much as the best.
        progress[opened & (self._updates < 2)] = progress.max() or 1
        even = opened / opened.sum()
        if not progress.any():
            return even
        return self._settings.floor * even + (1 - self._settings.floor) * progress / progress.sum()


def _play_rival(experiment: Experiment, rival: str, number: int) -> list[float]:
    source, domain = [source for stage in experiment.stages for source in stage][number], experiment.domain
    seeds = TRAINING_SEEDS[:RIVAL_EPISODES]
    episodes = evaluate(domain, experiment.options, domain.baselines[rival], [source], seeds, appraise=False)
    return [episode["score"] for episode in episodes]
