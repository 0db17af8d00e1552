"""The dispatch domain as the platform sees it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wayside_envs.contract import Domain, Peer, PolicyFactory, Simulator, Source, Spec, Supply, random_policy
from wayside_envs.dispatch.baselines import first_come, greedy
from wayside_envs.dispatch.bench import simulator_speed
from wayside_envs.dispatch.files import read_problems
from wayside_envs.dispatch.generator import USUAL_TRAINS, GeneratorSettings, LineSource
from wayside_envs.dispatch.planner import lookahead, planner
from wayside_envs.dispatch.simulator import PENALTIES, SPEC, DispatchSimulator, Options
from wayside_envs.dispatch.variations import VariedSource
from wayside_envs.paths import user_path

FREIGHT = {"double_track": 0.05, "running_time": 800, "release_time": 300, "supplement": 0.0, "priorities": False}
BUILT_IN: dict[str, tuple[str, dict[str, Any]]] = {
    "small": ("6 trains on a single track with 6 stations", {"trains": 6, "stations": 6, "double_track": 0.0}),
    "medium": ("24 trains on 14 stations, partly double track", {"trains": 24, "stations": 14, "load": 0.7}),
    "freight": (
        "30 trains on a long single track with release times, half of them on it at the start",
        {"trains": 30, "stations": 22, "on_track": 0.5, **FREIGHT},
    ),
    "large": ("300 trains on 30 stations, mostly double track", {"trains": 300, "stations": 30, "double_track": 0.8}),
}


class Dispatch(Domain):
    name = "dispatch"
    version = 1
    options = Options
    generator = GeneratorSettings
    scenarios: Mapping[str, str] = {name: description for name, (description, _) in BUILT_IN.items()}
    baselines: Mapping[str, PolicyFactory] = {
        "random": random_policy,
        "first-come": first_come,
        "greedy": greedy,
        "lookahead": lookahead,
        "planner": planner,
    }
    steering_baselines = ("planner",)
    pretrained: Mapping[str, Path] = {"pretrained": Path(__file__).with_name("pretrained")}
    viewer = "wayside_envs.dispatch.render:DispatchViewer"
    dialect = "wayside_envs.dispatch.dialect:DispatchDialect"
    penalties = PENALTIES
    score_range = (0.0, 1.0)
    bench_agents = (24, 300)

    def spec(self, options: Options) -> Spec:
        return SPEC

    def sources(self, scenarios: str | Path | Mapping[str, Any], options: Options) -> list[Source]:
        if isinstance(scenarios, str):
            return [_built_in(scenarios)]
        settings = GeneratorSettings.model_validate(
            {"problems": scenarios} if isinstance(scenarios, Path) else scenarios
        )
        if settings.problems:
            problems = read_problems(user_path(settings.problems), settings.only, settings.leave_out)
            return [VariedSource(problem, settings.trains, settings.late, settings.lateness) for problem in problems]
        return [LineSource(settings.model_copy(update={"trains": settings.trains or USUAL_TRAINS}))]

    def simulator(self, scenes: int, supply: Supply, options: Options, record: bool = False) -> Simulator:
        return DispatchSimulator(scenes, supply, options)

    def bench_source(self, agents: int) -> Source:
        return _built_in("medium" if agents < 100 else "large", trains=agents)

    def bench(self, source: Source, seconds: float) -> list[Peer]:
        return simulator_speed(source, seconds)


def _built_in(name: str, **changes: Any) -> Source:
    return LineSource(GeneratorSettings.model_validate(BUILT_IN[name][1] | changes), f"dispatch/{name}")


DISPATCH = Dispatch()
