"""Trials that differ only in their seed, taken together and put in order."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, get_args

from wayside.judging.statistics import Bounds, mean_interval
from wayside.sweep.config import SweepConfig
from wayside.sweep.space import Point
from wayside.sweep.trial_folder import Status, TrialFolder

BEST_TO_WORST: tuple[Status, ...] = get_args(Status)


@dataclass(frozen=True)
class Group:
    """One setting, with a trial for each seed."""

    trials: Sequence[TrialFolder]

    @property
    def point(self) -> Point:
        return self.trials[0].state.values

    @property
    def status(self) -> Status:
        """That of its worst trial, so that no setting wins on its lucky seeds alone."""
        return max((trial.state.status for trial in self.trials), key=BEST_TO_WORST.index)

    @property
    def sound(self) -> list[TrialFolder]:
        return [trial for trial in self.trials if trial.state.status != "failed"]

    @property
    def rounds(self) -> int:
        """The last round that all its sound trials reached."""
        return min((len(trial.state.rounds) for trial in self.sound), default=0)

    @property
    def scores(self) -> list[float]:
        return [trial.state.rounds[self.rounds - 1].score for trial in self.sound] if self.rounds else []

    @property
    def score(self) -> float | None:
        return fmean(self.scores) if self.scores else None

    def entry(self, config: SweepConfig, score_range: Bounds) -> dict[str, Any]:
        """For results.json."""
        return {
            "labels": self.point,
            "values": {key: config.space[key].value(label) for key, label in self.point.items()},
            "status": self.status,
            "rounds": self.rounds,
            "score": self.score,
            "score_interval": mean_interval(self.scores, bounds=score_range),
            "trials": [
                {"folder": f"trials/{trial.name}", "score": trial.score, **trial.state.model_dump(exclude={"values"})}
                for trial in self.trials
            ],
        }


def ranked(groups: Iterable[Group]) -> list[Group]:
    """Scores are compared only between settings that trained for the same number of rounds."""
    return sorted(groups, key=lambda group: (BEST_TO_WORST.index(group.status), -group.rounds, -(group.score or 0)))
