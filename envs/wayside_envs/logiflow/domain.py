"""The LogiFlow domain as the platform sees it."""

import time
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any, Literal

from wayside_envs.contract import Domain, Peer, PolicyFactory, Settings, Simulator, Source, Spec, Supply, random_policy
from wayside_envs.errors import InputError
from wayside_envs.logiflow.baselines import RULES, as_baseline
from wayside_envs.logiflow.observation import SPEC
from wayside_envs.logiflow.simulator import LogiFlowSimulator
from wayside_envs.logiflow.tasks import TASKS, WEIGHTS, TaskSource

BENCH_SCENES = 256


class Generator(Settings):
    task: Literal["easy", "medium", "hard"] = "hard"


class LogiFlow(Domain):
    name = "logiflow"
    version = 1
    options = Settings
    generator = Generator
    scenarios: Mapping[str, str] = {name: f"{task.title}, {task.steps} steps" for name, task in TASKS.items()}
    baselines: Mapping[str, PolicyFactory] = {"random": random_policy} | {
        n: as_baseline(rule) for n, rule in RULES.items()
    }
    steering_baselines = tuple(RULES)
    viewer = "wayside_envs.logiflow.render:LogiFlowViewer"
    dialect = "wayside_envs.logiflow.dialect:LogiFlowDialect"
    pretrained: Mapping[str, Path] = {"pretrained": Path(__file__).with_name("pretrained")}
    penalties = tuple(f"lost_{name}" for name in WEIGHTS)
    score_range = (0.0, 1.0)
    bench_agents = (1,)

    def spec(self, options: Settings) -> Spec:
        return SPEC

    def sources(self, scenarios: str | Path | Mapping[str, Any], options: Settings) -> list[Source]:
        if isinstance(scenarios, Path):
            raise InputError(f"{scenarios}: the domain logiflow reads no files; its tasks are {', '.join(TASKS)}")
        return [TaskSource(scenarios if isinstance(scenarios, str) else Generator.model_validate(scenarios).task)]

    def simulator(self, scenes: int, supply: Supply, options: Settings, record: bool = False) -> Simulator:
        return LogiFlowSimulator(scenes, supply)

    def bench_source(self, agents: int) -> Source:
        if agents != 1:
            raise InputError(f"logiflow has one controller, so it cannot be timed with {agents} agents")
        return TaskSource("medium")

    def bench(self, source: Source, seconds: float) -> list[Peer]:
        """Random moves, with observations, masks, restarts and scores, for each second of processor time."""
        seeds = count()
        simulator = LogiFlowSimulator(BENCH_SCENES, lambda _: source.draw(next(seeds)))
        policy, rows = random_policy(simulator, 0), simulator.reset()
        while not rows.episodes:  # Loads the compiled code.
            rows = simulator.step(policy(rows))
        before, start = simulator.agent_steps, time.process_time()
        while (spent := time.process_time() - start) < seconds or simulator.agent_steps == before:
            rows = simulator.step(policy(rows))
        rate = (simulator.agent_steps - before) / spent
        return [Peer("steps/s, observations and masks", rate)]


LOGIFLOW = LogiFlow()
