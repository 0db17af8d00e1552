"""SUMO's files as a source of scenarios, for either engine."""

import math
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from wayside_envs.contract import FileSource
from wayside_envs.signals.scenario import STEP, Scenario
from wayside_envs.signals.sumo.files import Inputs
from wayside_envs.signals.sumo.folders import NETWORK, find_configs, open_inputs
from wayside_envs.signals.sumo.messages import Demand, Survey, Wiring
from wayside_envs.signals.sumo.process import SumoProcess
from wayside_envs.signals.sumo.variation import spliced

MAX_HOURS = 48
TOO_LONG = f"the episode lasts more than {MAX_HOURS} hours, which is the limit; set an earlier end"
DRAIN = 900
"""A config without an end runs for this many seconds after the last departure."""
SURVEY_SECONDS = 60
"""In one call. A SUMO process notices between calls that its parent has ended."""


@dataclass(frozen=True, eq=False, kw_only=True)
class SumoScenario(Scenario):
    """Our simulator plays its vehicles. SUMO plays its inputs, with its seed."""

    inputs: Inputs
    wiring: Wiring


@dataclass(frozen=True)
class SumoSource(FileSource[SumoScenario]):
    """SUMO routes a trip by the traffic at its departure, so the routes depend on the controller."""

    unhindered: Demand
    """With the routes of an empty network. The scenario has those of a run under the network's own plans."""

    def draw(self, seed: int) -> SumoScenario:
        """Seeds other than 0 mix the two sets of routes, and deal the drivers' paces anew."""
        if not seed:
            return self.scenario
        rng, planned = np.random.default_rng(seed), Demand(self.scenario.vehicles, self.scenario.routes)
        vehicles, routes = spliced(planned, self.unhindered, self.scenario.steps * STEP, rng)
        vehicles["pace"] = rng.permutation(vehicles["pace"])
        return replace(self.scenario, vehicles=vehicles, routes=routes, seed=seed)


def read_sources(path: Path, begin: float | None = None, end: float | None = None) -> list[SumoSource]:
    return [_survey(open_inputs(config, begin, end)) for config in find_configs(path)]


def _survey(inputs: Inputs) -> SumoSource:
    """The first pass is quick, and shows every fault in the demand."""
    sumo = SumoProcess(inputs, seed=0)
    seconds, limit = sumo.receive(), MAX_HOURS * 3600
    if seconds is not None and seconds > limit:
        raise sumo.error(TOO_LONG)
    _gather(sumo, limit, drives=False)
    if dropped := re.search(r"Route file should be sorted by departure time, ignoring ('.*')", sumo.log()):
        raise sumo.error(f"{dropped[1]} departs before the one above it, so SUMO would drop it; sort the file by time")
    last_departure = sumo.call("rewind")
    if seconds is None and (seconds := last_departure + DRAIN) > limit:
        raise sumo.error(TOO_LONG)
    sumo.call("watch")
    _gather(sumo, seconds, drives=True)
    sumo.call("rewind")
    found: Survey = sumo.call("describe")
    sumo.close()
    unhindered, planned = found.demands
    scenario = SumoScenario(
        name=NETWORK.sub("", inputs.path.name) if NETWORK.search(inputs.path.name) else inputs.path.stem,
        network=found.network,
        vehicles=planned.vehicles,
        routes=planned.routes,
        steps=math.ceil(seconds / STEP),
        types=found.types,
        start_hour=found.begin / 3600 % 24,
        begin=found.begin,
        stops=found.stops,
        walkers=found.walkers,
        counts=np.bincount(planned.routes, minlength=len(found.wiring.edges)) if inputs.is_counted else np.zeros(0),
        inputs=inputs,
        wiring=found.wiring,
    )
    return SumoSource(scenario, unhindered)


def _gather(sumo: SumoProcess, seconds: float, drives: bool) -> None:
    for _ in range(math.ceil(seconds / SURVEY_SECONDS)):
        if not sumo.call("gather", SURVEY_SECONDS, drives):
            break
