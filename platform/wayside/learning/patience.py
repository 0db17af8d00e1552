"""How long a silent runner or learner is waited for."""

import math
from collections import deque

OUTAGE_SECONDS = 600
"""How long a run waits for a node when all its runners, or all its learners, are gone."""
SLOWNESS = 5
"""A call may take this many times as long as the slowest of the latest."""
STARTING_SECONDS = 300
"""What a process may take on top of that for its first call, for which it may have to compile."""
POLL_SECONDS = 0.2


class Patience:
    def __init__(self, timeout: float | None) -> None:
        self.timeout = math.inf if timeout is None else timeout
        self.durations: deque[float] = deque([0.0], maxlen=100)
        """Of the latest calls that were not a process's first."""

    def seconds(self, is_warm: bool) -> float:
        return max(self.timeout, SLOWNESS * max(self.durations)) + (0 if is_warm else STARTING_SECONDS)

    def double(self, waited: float) -> None:
        """If the work has only become much slower, the next process gets twice as long."""
        self.durations.append(2 * waited / SLOWNESS)
