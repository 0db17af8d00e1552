"""validation.json: each checkpoint's score and way of acting, and the episodes that need not be played again."""

import json
import math
from collections.abc import Collection
from typing import Any

from wayside.policy.description import Acting
from wayside.storage.paths import StoragePath
from wayside.storage.versioned import NewerFormatError, expecting, read_versioned
from wayside_envs.errors import InputError

FORMAT = 2
VALIDATION_FILE = "validation.json"
FIRST_SEED = 2**29
"""Far above the seeds that users count up to, and below those of training. Format 1 began at 0."""

BEST_BASELINE, LEAD = "validation/best_baseline", "validation/lead"
"""The tags that depend on the baselines, which a resume may change."""

Episodes = list[dict[str, Any]]


class ValidationRecord:
    def __init__(self, file: StoragePath, until: int = 0) -> None:
        """Takes up what `file` holds, without the scores that came after `until` decisions."""
        self._file = file
        self.first_seed = FIRST_SEED
        self.scores: dict[int, float] = {}
        """By the decisions learned from."""
        self.acting: dict[int, Acting] = {}
        """The way of acting that earned each score."""
        self.episodes: dict[str, Episodes] = {}
        """By a policy's label. That of a checkpoint is its number."""
        if file.exists():
            try:
                self._read(until)
            except NewerFormatError:
                raise
            except InputError as error:
                raise InputError(f"{error}; delete it to go on without the earlier validations") from error
        self._keep(self.scores)

    def best(self, among: Collection[int]) -> int | None:
        """The step with the highest score; of equals, the latest."""
        return max((s for s in self.scores if s in among), key=lambda s: (rank(self.scores[s]), s), default=None)

    def forget(self, steps: Collection[int]) -> None:
        """These scores, and all episodes."""
        self.scores, self.episodes = {step: own for step, own in self.scores.items() if step not in steps}, {}

    def save(self, checkpoints: Collection[int]) -> None:
        self._keep(checkpoints)
        content = {name: getattr(self, name) for name in ("first_seed", "scores", "acting", "episodes")}
        self._file.write(json.dumps({"format": FORMAT, **content}).encode())

    def _read(self, until: int) -> None:
        kind = "a record of validations"
        stored = read_versioned(self._file, kind, FORMAT)
        with expecting(self._file, kind):
            if stored["format"] == 1:
                stored |= {"first_seed": 0, "acting": dict.fromkeys(stored["scores"], "likeliest")}
            self.first_seed = int(stored["first_seed"])
            self.episodes = {label: [*map(dict, rows)] for label, rows in stored["episodes"].items()}
            self.scores = {int(step): float(score) for step, score in stored["scores"].items() if int(step) <= until}
            self.acting = {int(step): way for step, way in stored["acting"].items() if int(step) <= until}

    def _keep(self, steps: Collection[int]) -> None:
        """Forget the episodes of other checkpoints."""
        self.episodes = {k: v for k, v in self.episodes.items() if not k.isdigit() or int(k) in steps}


def rank(score: float) -> float:
    return -math.inf if math.isnan(score) else score
