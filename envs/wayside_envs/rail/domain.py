"""The rail domain as the platform sees it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wayside_envs.contract import (
    Domain,
    FileSource,
    Peer,
    PolicyFactory,
    Source,
    Spec,
    Supply,
    random_policy,
)
from wayside_envs.errors import InputError
from wayside_envs.rail.baselines import greedy, shortest_path
from wayside_envs.rail.direct.simulator import DirectSimulator, direct_spec
from wayside_envs.rail.files.reading import read_scenarios
from wayside_envs.rail.files.timetables import TIMETABLES, read_timetable
from wayside_envs.rail.generators.source import GeneratedSource, GeneratorSettings
from wayside_envs.rail.planner.policy import planner
from wayside_envs.rail.scenario import Scenario
from wayside_envs.rail.simulator import SPEC, Options, RailBatch, RailSimulator
from wayside_envs.rail.state import PENALTIES

HELD_OUT = {"network_seed": 1_000_000, "networks": 16}
"""The pool of networks of the built-in scenarios. No shipped config trains on it."""
DISTURBED = {"malfunction_rate": 1 / 540, "departure_delay_rate": 0.1}
PERIODIC = {"period": (90, 130), "speeds": (1, 0.8, 0.6, 0.5), "line_length": (2, 6), "travel_factor": (1.1, 1.4)}

BUILT_IN: dict[str, tuple[str, dict[str, Any]]] = {
    "small": ("10 trains on 8 stations, one-off timetable", {"stations": 8, "trains": 10}),
    "medium": ("25 trains on 20 stations, one-off timetable", {"stations": 20, "trains": 25}),
    "large": ("120 trains at four speeds on 25 stations, periodic", {"stations": 25, "trains": 120, **PERIODIC}),
    "huge": ("532 trains at four speeds on 40 stations, periodic", {"stations": 40, "trains": 532, **PERIODIC}),
}


class SavedSource(FileSource[Scenario]):
    """A scenario from a file. Seeds other than 0 keep its timetable and draw other malfunctions."""

    def draw(self, seed: int) -> Scenario:
        return self.scenario.redrawn(seed) if seed else self.scenario


class Rail(Domain):
    name = "rail"
    version = 1
    options = Options
    learning_options = ("blame",)
    generator = GeneratorSettings
    penalties = tuple(f"penalty_{name}" for name in PENALTIES)
    score_range = (0.0, 1.0)
    exporter = "wayside_flatland.submission:write_submission"
    dialect = "wayside_envs.rail.dialect:RailDialect"
    viewer = "wayside_envs.rail.render:RailViewer"
    scenarios: Mapping[str, str] = {name: description for name, (description, _) in BUILT_IN.items()}
    baselines: Mapping[str, PolicyFactory] = {
        "random": random_policy,
        "shortest-path": shortest_path,
        "greedy": greedy,
        "planner": planner,
    }
    steering_baselines = ("planner",)
    pretrained: Mapping[str, Path] = {
        "pretrained": Path(__file__).with_name("pretrained"),
        "unaided": Path(__file__).with_name("direct") / "pretrained",
    }

    def spec(self, options: Options) -> Spec:
        return direct_spec(options) if options.control == "flatland" else SPEC

    def baselines_under(self, options: Options) -> Mapping[str, PolicyFactory]:
        unfit = self.steering_baselines if options.control == "flatland" else ()
        return {name: rule for name, rule in self.baselines.items() if name not in unfit}

    def sources(self, scenarios: str | Path | Mapping[str, Any], options: Options) -> list[Source]:
        if isinstance(scenarios, Path):
            found = [read_timetable(scenarios)] if scenarios.suffix.lower() in TIMETABLES else read_scenarios(scenarios)
            for scenario in found:
                _refuse_rings(scenarios, scenario)
            return [*map(SavedSource, found)]
        if isinstance(scenarios, str):
            return [_built_in(scenarios)]
        return [GeneratedSource(GeneratorSettings.model_validate(scenarios))]

    def simulator(self, scenes: int, supply: Supply, options: Options, record: bool = False) -> RailBatch[Any]:
        return (DirectSimulator if options.control == "flatland" else RailSimulator)(scenes, supply, options, record)

    def bench_source(self, agents: int) -> Source:
        return _built_in("medium" if agents < 100 else "huge", trains=agents)

    def bench(self, source: Source, seconds: float) -> list[Peer]:
        from wayside_envs.rail.bench import against_flatland

        return against_flatland(source, seconds)


def _refuse_rings(path: Path, scenario: Scenario) -> None:
    for index in range(scenario.agent_count):
        origin, *between, target = scenario.train(index).stops
        if between and origin.platforms[0] in target.platforms:
            raise InputError(
                f"{path}: train {index} of {scenario.name} starts on its target, so it would end at once and serve "
                "none of its stops; end a ring line at another platform or cell"
            )


def _built_in(name: str, **changes: Any) -> Source:
    settings = GeneratorSettings.model_validate(HELD_OUT | DISTURBED | BUILT_IN[name][1] | changes)
    return GeneratedSource(settings, f"rail/{name}")


RAIL = Rail()
