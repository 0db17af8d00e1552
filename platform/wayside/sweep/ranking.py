"""Trials that differ only in their seed, taken together and put in order."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import get_args

from scipy.special import stdtrit

from wayside.sweep.space import Point
from wayside.sweep.trial_folder import Status, TrialFolder

BEST_TO_WORST: tuple[Status, ...] = get_args(Status)


@dataclass(frozen=True)
class Group:
    """One setting, with a trial for each seed."""

    trials: Sequence[TrialFolder]

    @property
    def point(self) -> Point:
        return self.trials[0].progress.values

    @property
    def status(self) -> Status:
        """That of its worst trial, so that no setting wins on its lucky seeds alone."""
        return max((trial.progress.status for trial in self.trials), key=BEST_TO_WORST.index)

    @property
    def rounds(self) -> int:
        """The last round that all its trials reached, other than those that failed."""
        return min((len(trial.progress.rounds) for trial in self._sound()), default=0)

    @property
    def scores(self) -> list[float]:
        return [trial.progress.rounds[self.rounds - 1].score for trial in self._sound()] if self.rounds else []

    @property
    def score(self) -> float | None:
        return fmean(self.scores) if self.scores else None

    @property
    def interval(self) -> tuple[float, float] | None:
        """Student's 95% interval of the mean over seeds. A bootstrap of three seeds would be far too narrow."""
        scores = self.scores
        if len(scores) < 2:
            return None
        half = float(stdtrit(len(scores) - 1, 0.975)) * stdev(scores) / math.sqrt(len(scores))
        return fmean(scores) - half, fmean(scores) + half

    def _sound(self) -> list[TrialFolder]:
        return [trial for trial in self.trials if trial.progress.status != "failed"]


def ranked(groups: Iterable[Group]) -> list[Group]:
    """Scores are compared only between settings that trained for the same number of rounds."""
    return sorted(groups, key=lambda group: (BEST_TO_WORST.index(group.status), -group.rounds, -(group.score or 0)))
