"""Judging a run's checkpoints and the baselines on the validation scenarios, each episode only once."""

import json
import math
import time
from collections.abc import Collection
from itertools import product
from statistics import fmean
from typing import Any

from wayside.config import Experiment
from wayside.evaluate import evaluate, summarize
from wayside.learning.metrics import tagged
from wayside.storage.paths import StoragePath
from wayside_envs.contract import PolicyFactory
from wayside_envs.errors import InputError

FORMAT = 1
BASELINE_SHARE = 0.05
"""While a run trains, baselines start another episode only if they have had less than this share of its time."""

BEST_BASELINE, LEAD = "validation/best_baseline", "validation/lead"

Episodes = list[dict[str, Any]]


class Validator:
    def __init__(self, experiment: Experiment, file: StoragePath, until: int) -> None:
        """Takes up what `file` holds, without the scores that came after `until` decisions."""
        self._experiment, self._file = experiment, file
        settings, domain = experiment.config.validation, experiment.domain
        self._suite = list(product(experiment.validation, range(settings.episodes)))
        names = domain.baselines if settings.baselines is None else settings.baselines
        self.baselines = {f"{domain.name}/{name}": domain.baselines[name] for name in names}
        self._began, self._baseline_seconds = time.monotonic(), 0.0
        self.scores: dict[int, float] = {}
        """By the decisions learned from."""
        self._played: dict[str, Episodes] = {}
        if file.exists():
            try:
                stored = json.loads(file.read())
                self.scores = {int(step): score for step, score in stored["scores"].items() if int(step) <= until}
                self._played = stored["episodes"]
            except InputError:
                raise
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                raise InputError(f"{file}: damaged; delete it to go on without the earlier validations") from error
        self._keep(self.scores)

    def is_due(self, decisions: int) -> bool:
        every = self._experiment.config.validation.every
        return decisions // every > max(self.scores, default=0) // every

    def best(self, among: Collection[int]) -> int | None:
        """The step with the highest score; of equals, the latest."""
        rated = [(-math.inf if math.isnan(score) else score, s) for s, score in self.scores.items() if s in among]
        return max(rated)[1] if rated else None

    def judge(self, step: int, policy: PolicyFactory) -> dict[str, float]:
        """Play a checkpoint's policy, and return its tags."""
        summary = summarize(self.episodes(str(step), policy))
        self.scores[step] = summary["score"]
        return tagged("validation", {k: v for k, v in summary.items() if k not in ("episodes", "score_interval")})

    def episodes(self, label: str, policy: PolicyFactory) -> Episodes:
        while self._play_next(label, policy):
            pass
        return self._played[label]

    def play_baselines_for_a_while(self) -> None:
        for label, rule in self.baselines.items():
            while self._baseline_seconds < BASELINE_SHARE * ((start := time.monotonic()) - self._began):
                if not self._play_next(label, rule):
                    break
                self._baseline_seconds += time.monotonic() - start

    def comparisons(self) -> dict[int, dict[str, float]]:
        """The tags that set each score against the best baseline. There are none until all baselines have played."""
        played = [self._played.get(label, []) for label in self.baselines]
        if not played or any(len(episodes) < len(self._suite) for episodes in played):
            return {}
        best = max(fmean(episode["score"] for episode in episodes) for episodes in played)
        return {step: {BEST_BASELINE: best, LEAD: score - best} for step, score in self.scores.items()}

    def save(self, checkpoints: Collection[int]) -> None:
        self._keep(checkpoints)
        self._file.write(json.dumps({"format": FORMAT, "scores": self.scores, "episodes": self._played}).encode())

    def _keep(self, steps: Collection[int]) -> None:
        """Forget the episodes of other checkpoints."""
        self._played = {k: v for k, v in self._played.items() if not k.isdigit() or int(k) in steps}

    def _play_next(self, label: str, policy: PolicyFactory) -> bool:
        """Returns whether an episode was left to play."""
        played = self._played.setdefault(label, [])
        if len(played) == len(self._suite):
            return False
        source, seed = self._suite[len(played)]
        played += evaluate(self._experiment.domain, self._experiment.options, policy, [source], [seed], appraise=False)
        return True
