"""An RLlib algorithm that leaves no litter in the user's home or terminal."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ray.rllib.algorithms import Algorithm

FALSE_ALARM = b"has constructor arguments in the object store and max_restarts > 0"
"""Ray's core says this of RLlib's own runners, although RLlib keeps those arguments for as long as it needs them."""

STDERR = 2


class QuietAlgorithm(Algorithm):
    _logdir: Any

    def setup(self, config: Any) -> None:
        with _without_false_alarm():
            super().setup(config)

    def _setup_logdir(self) -> None:
        """Outside Tune, RLlib would make a folder in ~/ray_results and write nothing to it."""
        if self._storage:
            super()._setup_logdir()
        else:
            self._logdir = tempfile.gettempdir()


@contextmanager
def _without_false_alarm() -> Iterator[None]:
    """The core writes straight to the descriptor. Its other lines are passed on afterwards."""
    with tempfile.TemporaryFile() as held, os.fdopen(os.dup(STDERR), "wb") as real:
        os.dup2(held.fileno(), STDERR)
        try:
            yield
        finally:
            os.dup2(real.fileno(), STDERR)
            held.seek(0)
            real.writelines(line for line in held if FALSE_ALARM not in line)
