"""The signals domain as the platform sees it."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wayside_envs.contract import Baseline, Domain, Simulator, Source, Spec, Supply, random_policy
from wayside_envs.signals.baselines import actuated, fixed_time, max_pressure
from wayside_envs.signals.built_in import BUILT_IN, built_in
from wayside_envs.signals.generators.settings import GeneratorSettings
from wayside_envs.signals.generators.source import GeneratedSource
from wayside_envs.signals.observation import SPEC
from wayside_envs.signals.rows import PENALTIES
from wayside_envs.signals.simulator import Options, QueueSimulator


class Signals(Domain):
    name = "signals"
    version = 1
    options = Options
    learning_options = ("upstream_share",)
    generator = GeneratorSettings
    scenarios: Mapping[str, str] = {name: description for name, (description, _) in BUILT_IN.items()}
    baselines: Mapping[str, Baseline] = {
        "random": random_policy,
        "fixed-time": fixed_time,
        "actuated": actuated,
        "max-pressure": max_pressure,
    }
    penalties = PENALTIES
    bench_agents = (16, 100)

    def spec(self, options: Options) -> Spec:
        return SPEC

    def sources(self, scenarios: str | Path | Mapping[str, Any], options: Options) -> list[Source]:
        if isinstance(scenarios, Path):
            from wayside_envs.signals.sumo.source import read_sources

            return [*read_sources(scenarios)]
        if isinstance(scenarios, str):
            return [built_in(scenarios)]
        return [GeneratedSource(GeneratorSettings.model_validate(scenarios))]

    def simulator(self, scenes: int, supply: Supply, options: Options, record: bool = False) -> Simulator:
        return QueueSimulator(scenes, supply, options)

    def bench_source(self, agents: int) -> Source:
        rows = max(side for side in range(1, math.isqrt(agents) + 1) if agents % side == 0)
        return built_in("grid-100", rows=rows, columns=agents // rows)


SIGNALS = Signals()
