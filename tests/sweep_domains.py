"""The toy domain of signs, with options and mishaps for sweeps to meet."""

import os
from pathlib import Path

from toy_domains import Signs
from wayside_envs.contract import Settings

BROKEN, CRASHING = 13, 14
"""Numbers of agents."""


class Options(Settings):
    reward_scale: float = 1
    score_scale: float = 1
    crash_marker: str = ""
    notes: Path | None = None


class Scaled(Signs):
    def __init__(self, options):
        super().__init__("moody", contrary=False)
        self.settings = options

    def play(self, count, rng):
        if count == BROKEN:
            raise ValueError("unlucky")
        if count == CRASHING and not Path(self.settings.crash_marker).exists():
            Path(self.settings.crash_marker).touch()
            os._exit(1)
        game, actions = super().play(count, rng), None
        while True:
            try:
                rows = game.send(actions)
            except StopIteration as end:
                return end.value[0], end.value[1] * self.settings.score_scale
            rows.reward[:] *= self.settings.reward_scale
            actions = yield rows


class Moody(Signs):
    options = Options

    def simulator(self, scenes, supply, options, record=False):
        return Scaled(options).simulator(scenes, supply, options)


MOODY = Moody("moody", contrary=False)
