"""A domain to work out by hand. Every traveller picks one of four ways, and the seed adds a delay for all."""

import json
import os
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from wayside.policy import NetworkPolicy
from wayside_envs.contract import ENDED, Domain, Episode, Rows, Settings, Simulator, Spec, random_policy
from wayside_envs.errors import InputError

WAYS = {"plane": (1, 9), "train": (4, 4), "barge": (9, 1), "cab": (6, 12)}
"""Time and cost."""
SPEC = Spec(2, 1, tuple(WAYS))
NAME = "compare.fares:FARES"


class Options(Settings):
    weights: dict[str, float] = {"time": 0.5, "cost": 0.5}  # noqa: RUF012
    tax: float = 0
    hint: float = 0


class Generator(Settings):
    travellers: int = 1


@dataclass(frozen=True)
class Trip:
    name: str
    agent_count: int
    seed: int = 0

    @property
    def max_agents(self):
        return self.agent_count

    def draw(self, seed):
        if self.agent_count == 13 and seed == 3:
            raise InputError(f"{self.name}: bad luck")
        return replace(self, seed=seed)


class FareSimulator(Simulator):
    def __init__(self, supply, options):
        self.supply, self.options = supply, options

    def reset(self):
        self.trip = self.supply(0)
        return self.rows()

    def rows(self):
        rows = Rows.blank(self.trip.agent_count, SPEC)
        rows.agent[:] = range(self.trip.agent_count)
        rows.observation[:], rows.mask[:] = [self.options.weights[name] for name in ("time", "cost")], True
        return rows

    def step(self, actions):
        hours, cost = np.array([*WAYS.values()])[actions].mean(axis=0) + np.array(
            [self.trip.seed % 5, self.options.tax]
        )
        lost = {"lost_time": hours * self.options.weights["time"], "lost_money": cost * self.options.weights["cost"]}
        metrics = {"score": -sum(lost.values()), "time": hours, "cost": cost, **lost}
        rows = self.rows()
        rows.status[:] = ENDED
        rows.episodes.append(Episode(0, self.trip, metrics))
        return rows


def always(way):
    return lambda simulator, seed: lambda rows: np.full(len(rows.agent), [*WAYS].index(way))


class Fares(Domain):
    name, version, options, generator = "fares", 1, Options, Generator
    learning_options = ("hint",)
    scenarios = {"crowd": "Forty travellers", "pair": "Two travellers"}  # noqa: RUF012
    baselines = {"random": random_policy, "plane": always("plane"), "cab": always("cab")}  # noqa: RUF012
    penalties, objectives = ("lost_time", "lost_money"), ("time", "cost")

    def __init__(self):
        self.log = None
        """A file in which `appraise` notes its process. It then waits until a second process has done so."""

    def spec(self, options):
        return SPEC

    def sources(self, scenarios, options):
        if isinstance(scenarios, Path):
            paths = sorted(scenarios.glob("*.json")) if scenarios.is_dir() else [scenarios]
            return [Trip(path.stem, json.loads(path.read_text())) for path in paths]
        if isinstance(scenarios, str):
            return [Trip(f"fares/{scenarios}", {"crowd": 40, "pair": 2}[scenarios])]
        return [Trip("generated", Generator.model_validate(scenarios).travellers)]

    def simulator(self, scenes, supply, options, record=False):
        return FareSimulator(supply, options)

    def appraise(self, scenario, options, metrics):
        if self.log:
            meet(self.log, f"{scenario.name}#{scenario.seed}")
        return {"rest": float("nan") if metrics["time"] > 9 else 9 - metrics["time"]}


def meet(log, note):
    with log.open("a") as file:
        file.write(f"{os.getpid()} {note}\n")
    deadline = time.monotonic() + 120
    while len({line.split()[0] for line in log.read_text().splitlines()}) < 2:
        assert time.monotonic() < deadline
        time.sleep(0.02)


def save_policy(folder, ways=WAYS, **options):
    """A network that takes the way with the least weighted total, as `ways` has them."""
    layer = -np.array([*ways.values()]), np.zeros(len(ways))
    NetworkPolicy(FARES, Options(**options), {"shared": [layer]}).save(Path(folder))


FARES = Fares()
