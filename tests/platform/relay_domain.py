"""A domain small enough to work out by hand, with the awkward cases: late starts, gaps, early ends and cut-offs.

Runner i first chooses at time `gap * i`, and then every `1 + i % 2` steps. Walking earns 1 and sprinting 2, which is
allowed on every other choice, from the second. After `laps` choices it ends. At time `horizon`, the rest are cut off.
"""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from pydantic import Field

from wayside_envs.contract import (
    CHOOSING,
    CUT_OFF,
    ENDED,
    Domain,
    Episode,
    Rows,
    Settings,
    Simulator,
    Spec,
    random_policy,
)
from wayside_envs.errors import InputError

REST, WALK, SPRINT = range(3)
SPEC = Spec(3, 2, ("rest", "walk", "sprint"), ("even", "odd"))


class Options(Settings):
    prize: float = Field(1.0, gt=0)


class Track(Settings):
    laps: int = Field(3, ge=0)
    horizon: int = 100


class Generator(Settings):
    runners: int = Field(2, ge=1)
    gap: int = 1
    track: Track = Track()


@dataclass(frozen=True)
class Race:
    name: str
    settings: Generator
    seed: int = 0

    @property
    def agent_count(self):
        return self.settings.runners

    max_agents = agent_count

    def draw(self, seed):
        return replace(self, seed=seed)


def run(race, scene, prize, log):
    settings = race.settings
    due = {runner: settings.gap * runner for runner in range(settings.runners)}
    choices, earned, seen = dict.fromkeys(due, 0), dict.fromkeys(due, 0.0), dict.fromkeys(due, 0)
    total = 0.0
    while True:
        time = min(*due.values(), settings.track.horizon)
        runners = [runner for runner in due if due[runner] == time or time == settings.track.horizon]
        rows = Rows.blank(len(runners), SPEC)
        rows.scene[:], rows.agent[:], rows.summary[:] = scene, runners, (time, len(due))
        for row, runner in enumerate(runners):
            rows.group[row] = runner % 2
            rows.observation[row] = runner, choices[runner], race.seed % 6
            rows.mask[row] = choices[runner] > 0, True, choices[runner] % 2
            rows.reward[row], rows.elapsed[row] = earned[runner], time - seen[runner]
            if choices[runner] == settings.track.laps or time == settings.track.horizon:
                rows.status[row] = ENDED if choices[runner] == settings.track.laps else CUT_OFF
                del due[runner]
        if not due:
            rows.episodes.append(Episode(scene, race, {"steps": time, "score": total}))
        actions = yield rows
        for row in np.flatnonzero(rows.status == CHOOSING):
            runner = runners[row]
            if not rows.mask[row, actions[row]]:
                raise ValueError("masked action")
            log.append([runner, int(actions[row])])
            earned[runner], seen[runner], due[runner] = prize * int(actions[row]), time, time + 1 + runner % 2
            choices[runner] += 1
            total += earned[runner]


class RelaySimulator(Simulator):
    """One scene only."""

    def __init__(self, supply, options):
        self.supply, self.options = supply, options

    def reset(self):
        self.log = []
        self.race = run(self.supply(0), 0, self.options.prize, self.log)
        return next(self.race)

    def step(self, actions):
        return self.race.send(actions)

    def save_actions(self, scene, stem):
        Path(f"{stem}.log").write_text(json.dumps(self.log))


def fastest(simulator, seed):
    """Sprints whenever it may.

    And walks otherwise.
    """
    return lambda rows: np.where(rows.mask[:, SPRINT], SPRINT, WALK)


class Relay(Domain):
    name, version, options, generator = "relay", 3, Options, Generator
    scenarios = {"pair": "Two runners"}  # noqa: RUF012
    baselines = {"random": random_policy, "fastest": fastest}  # noqa: RUF012

    def spec(self, options):
        return SPEC

    def sources(self, scenarios, options):
        if isinstance(scenarios, str):
            return [Race("relay/pair", Generator())]
        if not isinstance(scenarios, Path):
            return [Race("generated", Generator.model_validate(scenarios))]
        paths = sorted(scenarios.glob("*.json")) if scenarios.is_dir() else [scenarios]
        if not paths:
            raise InputError(f"{scenarios}: holds no scenario")
        return [Race(path.stem, Generator.model_validate_json(path.read_text())) for path in paths]

    def simulator(self, scenes, supply, options, record=False):
        return RelaySimulator(supply, options)


RELAY = Relay()
