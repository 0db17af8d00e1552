"""The signals domain as the platform sees it."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wayside_envs.contract import Domain, Peer, PolicyFactory, Simulator, Source, Spec, Supply, random_policy
from wayside_envs.signals.baselines import actuated, fixed_time, max_flow, max_pressure, sumo_actuated, sumo_delay_based
from wayside_envs.signals.built_in import BUILT_IN, built_in
from wayside_envs.signals.generators.settings import GeneratorSettings
from wayside_envs.signals.generators.source import GeneratedSource
from wayside_envs.signals.observation import SPEC, VERSION_1_SPEC
from wayside_envs.signals.rows import PENALTIES
from wayside_envs.signals.simulator import REWARD_OPTIONS, Options, QueueSimulator
from wayside_envs.signals.sumo.engine import SumoSimulator
from wayside_envs.signals.sumo.source import SumoScenario, read_sources
from wayside_envs.signals.sumo.variation import varied


class Signals(Domain):
    name = "signals"
    version = 2
    version_1_spec = VERSION_1_SPEC
    options = Options
    learning_options = (*REWARD_OPTIONS, "engine", "variety")
    generator = GeneratorSettings
    scenarios: Mapping[str, str] = {name: description for name, (description, _) in BUILT_IN.items()}
    baselines: Mapping[str, PolicyFactory] = {
        "random": random_policy,
        "fixed-time": fixed_time,
        "actuated": actuated,
        "max-pressure": max_pressure,
        "max-flow": max_flow,
        "sumo-actuated": sumo_actuated,
        "sumo-delay-based": sumo_delay_based,
    }
    steering_baselines = ("fixed-time", "sumo-actuated", "sumo-delay-based")
    pretrained: Mapping[str, Path] = {"pretrained": Path(__file__).with_name("pretrained")}
    exporter = "wayside_envs.signals.export:write_controller"
    viewer = "wayside_envs.signals.render:SignalViewer"
    dialect = "wayside_envs.signals.dialect:SignalDialect"
    penalties = PENALTIES
    score_range = (0.0, 1.0)
    bench_agents = (16, 100)

    def spec(self, options: Options) -> Spec:
        return SPEC

    def sources(self, scenarios: str | Path | Mapping[str, Any], options: Options) -> list[Source]:
        if isinstance(scenarios, Path):
            return [*read_sources(scenarios, options.begin, options.end)]
        if isinstance(scenarios, str):
            return [built_in(scenarios)]
        return [GeneratedSource(GeneratorSettings.model_validate(scenarios))]

    def simulator(self, scenes: int, supply: Supply, options: Options, record: bool = False) -> Simulator:
        if options.engine == "sumo":
            return SumoSimulator(scenes, supply, options, record)

        def varied_supply(scene: int) -> Any:
            scenario = supply(scene)
            is_varied = options.variety and isinstance(scenario, SumoScenario)
            return varied(scenario, options.variety) if is_varied else scenario

        return QueueSimulator(scenes, varied_supply, options, record)

    def referee(self, scenario: Any, options: Options, record: bool = False) -> Simulator:
        engine = options.referee if isinstance(scenario, SumoScenario) else "fast"
        return super().referee(scenario, options.model_copy(update={"engine": engine, "variety": 0}), record)

    def bench_source(self, agents: int) -> Source:
        rows = max(side for side in range(1, math.isqrt(agents) + 1) if agents % side == 0)
        return built_in("grid-100", rows=rows, columns=agents // rows)

    def bench(self, source: Source, seconds: float) -> list[Peer]:
        from wayside_envs.signals.bench import simulator_speed

        return simulator_speed(source, seconds)


SIGNALS = Signals()
