"""Any PettingZoo or Gymnasium environment, as a domain."""

import json
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np

from wayside_envs.contract import Domain, Simulator, Source, Spec, Supply, random_policy
from wayside_envs.errors import InputError
from wayside_envs.pettingzoo_domain.layout import Summary, layout_of, seats_of
from wayside_envs.pettingzoo_domain.making import recipe_of
from wayside_envs.pettingzoo_domain.settings import Game, Options, Stage
from wayside_envs.pettingzoo_domain.simulator import PettingZooSimulator, cheapest_summary


class PettingZooDomain(Domain):
    name = "pettingzoo"
    version = 1
    options = Options
    code_options = ("env", "kwargs")
    learning_options = ("summed_info",)
    generator = Stage
    scenarios = MappingProxyType({"default": "The environment that the options env and kwargs name"})
    baselines = MappingProxyType({"random": random_policy})

    def spec(self, options: Options) -> Spec:
        return layout_of(recipe_of(options)).spec

    def sources(self, scenarios: str | Path | Mapping[str, Any], options: Options) -> list[Source]:
        if isinstance(scenarios, Path):
            raise InputError(f"{scenarios}: the domain pettingzoo reads no files; its scenario is pettingzoo/default")
        stage = Stage() if isinstance(scenarios, str) else Stage.model_validate(scenarios)
        words = [f"{key}={json.dumps(value)}" for key, value in sorted(stage.kwargs.items())]
        words += [f"{stage.max_steps} steps"] if stage.max_steps != Stage().max_steps else []
        kwargs = json.dumps(dict(sorted(stage.kwargs.items())))
        agents = len(seats_of(recipe_of(options), kwargs))
        return [Game(f"pettingzoo/{' '.join(words) or 'default'}", agents, stage.max_steps, kwargs)]

    def simulator(self, scenes: int, supply: Supply, options: Options, record: bool = False) -> Simulator:
        return PettingZooSimulator(scenes, supply, options, cheapest_summary(recipe_of(options)))

    def referee(self, scenario: Game, options: Options, record: bool = False) -> Simulator:
        """No critic plays here, so the summary stays zero."""
        games = iter([scenario])
        return PettingZooSimulator(1, lambda _: next(games, None), options, Summary.NOTHING)

    def flat_order(self, options: Options) -> np.ndarray:
        """For a policy that reads an observation wholly flattened: where each of its inputs lies in a row.

        The places count through `Rows.observation` and then through the flattened `Rows.image`.
        """
        spec, seats, _ = layout_of(recipe_of(options))
        return next(iter(seats.values())).writer.flat_order() if spec.image else np.arange(spec.observation_size)


PETTINGZOO = PettingZooDomain()
