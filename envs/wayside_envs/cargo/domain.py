"""The cargo domain as the platform sees it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wayside_envs.cargo.baselines import congestion_aware, greedy, market, rolling
from wayside_envs.cargo.bench import simulator_speed
from wayside_envs.cargo.files.reading import read_scenarios
from wayside_envs.cargo.files.saved import SavedSource
from wayside_envs.cargo.generators.source import BUILT_IN, GeneratorSettings, generated
from wayside_envs.cargo.metrics import OBJECTIVES, PENALTIES
from wayside_envs.cargo.scenario import Scenario
from wayside_envs.cargo.simulator import SPEC, VERSION_1_SPEC, CargoSimulator, Options
from wayside_envs.contract import Domain, Peer, PolicyFactory, Simulator, Source, Spec, Supply, random_policy


class Cargo(Domain):
    name = "cargo"
    version = 2
    version_1_spec = VERSION_1_SPEC
    options = Options
    learning_options = ("blame",)
    generator = GeneratorSettings
    scenarios: Mapping[str, str] = {name: description for name, (description, _) in BUILT_IN.items()}
    baselines: Mapping[str, PolicyFactory] = {
        "random": random_policy,
        "greedy": greedy,
        "congestion-aware": congestion_aware,
        "market": market,
        "rolling": rolling,
    }
    pretrained: Mapping[str, Path] = {"pretrained": Path(__file__).with_name("pretrained")}
    viewer = "wayside_envs.cargo.render:CargoViewer"
    dialect = "wayside_envs.cargo.dialect:CargoDialect"
    penalties = PENALTIES
    objectives = OBJECTIVES
    score_range = (0.0, 1.0)
    bench_agents = (500, 10_000)

    def spec(self, options: Options) -> Spec:
        return SPEC

    def baselines_under(self, options: Options) -> Mapping[str, PolicyFactory]:
        return {name: rule for name, rule in self.baselines.items() if options.market or rule not in (market, rolling)}

    def sources(self, scenarios: str | Path | Mapping[str, Any], options: Options) -> list[Source]:
        if isinstance(scenarios, Path):
            return [SavedSource(scenario) for scenario in read_scenarios(scenarios)]
        if isinstance(scenarios, str):
            return [generated(BUILT_IN[scenarios][1], f"cargo/{scenarios}")]
        return [generated(scenarios)]

    def simulator(self, scenes: int, supply: Supply, options: Options, record: bool = False) -> Simulator:
        return CargoSimulator(scenes, supply, options, record)

    def referee(self, scenario: Scenario, options: Options, record: bool = False) -> Simulator:
        """Without blame, so that a shipment's last row comes when it is delivered."""
        return super().referee(scenario, options.model_copy(update={"blame": 0.0}), record)

    def appraise(self, scenario: Scenario, options: Options, metrics: Mapping[str, float]) -> dict[str, float]:
        from wayside_envs.cargo.bound import appraisal

        return appraisal(options.applied(scenario), metrics["objective"])

    def bench_source(self, agents: int) -> Source:
        settings = BUILT_IN["corridor-500" if agents <= 1000 else "continental"][1]
        return generated(settings | {"shipments": agents})

    def bench(self, source: Source, seconds: float) -> list[Peer]:
        return simulator_speed(source, seconds)


CARGO = Cargo()
