"""A `.sumocfg` as a source of scenarios, for either engine."""

import math
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from wayside_envs.signals.scenario import STEP, Scenario
from wayside_envs.signals.sumo.files import Inputs, find_configs, read_inputs
from wayside_envs.signals.sumo.messages import Survey, Wiring
from wayside_envs.signals.sumo.process import SumoProcess

MAX_HOURS = 48
DRAIN = 900
"""A config without an end runs for this many seconds after the last departure."""
SURVEY_SECONDS = 600
"""In one call. A SUMO process notices between calls that its parent has ended."""


@dataclass(frozen=True, eq=False, kw_only=True)
class SumoScenario(Scenario):
    """Our simulator plays its vehicles. SUMO plays its inputs, with its seed."""

    inputs: Inputs
    wiring: Wiring


@dataclass(frozen=True)
class SumoSource:
    scenario: SumoScenario

    @property
    def name(self) -> str:
        return self.scenario.name

    @property
    def max_agents(self) -> int:
        return self.scenario.agent_count

    def draw(self, seed: int) -> SumoScenario:
        """Seeds other than 0 also deal the drivers' paces anew, as SUMO's seed does."""
        vehicles = self.scenario.vehicles.copy()
        if seed:
            vehicles["pace"] = np.random.default_rng(seed).permutation(vehicles["pace"])
        return replace(self.scenario, vehicles=vehicles, seed=seed)


def read_sources(path: Path) -> list[SumoSource]:
    return [SumoSource(survey(read_inputs(config))) for config in find_configs(path)]


def survey(inputs: Inputs) -> SumoScenario:
    """Have SUMO load the config and insert each vehicle, so that every fault shows now."""
    sumo = SumoProcess(inputs, seed=0)
    seconds, limit = sumo.receive(), MAX_HOURS * 3600
    too_long = f"the episode lasts more than {MAX_HOURS} hours, which is the limit; set an earlier end"
    if seconds is not None and seconds > limit:
        raise sumo.error(too_long)
    for _ in range(limit // SURVEY_SECONDS):
        if not sumo.call("gather", SURVEY_SECONDS):
            break
    if dropped := re.search(r"Route file should be sorted by departure time, ignoring ('.*')", sumo.log()):
        raise sumo.error(f"{dropped[1]} departs before the one above it, so SUMO would drop it; sort the file by time")
    found: Survey = sumo.call("describe")
    if seconds is None and (seconds := found.vehicles["departure"][-1] + DRAIN) > limit:
        raise sumo.error(too_long)
    sumo.close()
    return SumoScenario(
        name=inputs.path.stem,
        network=found.network,
        vehicles=found.vehicles,
        routes=found.routes,
        steps=math.ceil(seconds / STEP),
        types=found.types,
        start_hour=found.begin / 3600 % 24,
        inputs=inputs,
        wiring=found.wiring,
    )
