"""A small domain with every part of the contract, which keeps all rules but for the one flaw that it is given."""

import itertools
import json
import threading
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from wayside_envs.contract import (
    CHOOSING,
    CUT_OFF,
    ENDED,
    Domain,
    Episode,
    Rows,
    Settings,
    Simulator,
    Spec,
    random_policy,
)
from wayside_envs.errors import InputError

SPEC = Spec(
    observation_size=2,
    summary_size=1,
    actions=("a", "b", "c"),
    groups=("even", "odd"),
    features=("time", "luck"),
    entities=2,
    entity_features=("distance",),
    image=(2, 3, 1),
    reward_parts=("action", "luck"),
)
COUNTER = itertools.count()


class Options(Settings):
    bonus: float = 0.0
    table: str = ""


class Generator(Settings):
    agents: int = 3


@dataclass
class Scenario:
    agent_count: int
    luck: int
    name: str = "walk"


@dataclass
class Source:
    max_agents: int
    flaw: str
    held: object = None
    name: str = "walk"

    def draw(self, seed):
        if self.flaw == "reads its file late":
            seed += json.loads(self.held.read_text())
        count = self.max_agents + (self.flaw == "too many agents")
        return Scenario(count, seed + (next(COUNTER) if self.flaw == "draws at random" else 0))

    def __getstate__(self):
        return self.__dict__ | ({"max_agents": 2} if self.flaw == "pickles a part" else {})


class Walks(Simulator):
    """Agent i chooses i + 1 times and earns its action plus the scenario's luck. The last agent is cut off."""

    def __init__(self, domain, scenes, supply, options):
        self.flaw, self.spoil, self.spec, self.options = domain.flaw, domain.spoil, domain.sizes, options
        self.continuous = self.spec.continuous and self.flaw != "not continuous"
        self.supply, self.count, self.walks, self.refused, self.started = supply, scenes, {}, set(), 0
        self.buffer = np.zeros((99, 2), np.float32)

    def reset(self):
        if self.flaw != "reset goes on":
            self.walks = {}
        return self.next_rows()

    def step(self, actions):
        scenes, agents, statuses, masks = self.asked
        choosing = statuses == CHOOSING
        if self.continuous:
            values = (actions * (masks | (self.flaw == "reads masked parts"))).sum(axis=1)
        else:
            values = actions
            if self.flaw == "checks the ended" and (actions < 0).any():
                raise ValueError("negative")
            if not masks[choosing, actions[choosing]].all() and self.flaw != "takes any action":
                self.walks[scenes[choosing][0]]["total"] += self.flaw == "refuses too late"
                raise KeyError("masked") if self.flaw == "refuses otherwise" else ValueError("masked")
        for scene, agent, value in zip(scenes[choosing], agents[choosing], values[choosing], strict=True):
            self.walks[scene]["earned"][agent] = value
            self.walks[scene]["total"] += float(value)
        self.agent_steps += int(choosing.sum()) * (self.flaw != "counts no steps")
        return self.next_rows()

    def next_rows(self):
        parts = [Rows.blank(0, self.spec)]
        for scene in range(self.count):
            if scene not in self.walks and scene not in self.refused:
                self.start(scene)
            if scene in self.walks:
                parts.append(self.rows_of(scene, self.walks[scene]))
        rows = Rows.concatenate(parts)
        self.asked = [rows.scene.copy(), rows.agent.copy(), rows.status.copy(), rows.mask.copy()]
        if self.flaw == "keeps the mask":
            self.asked[3] = rows.mask
        if self.flaw == "reuses an array":
            self.buffer[: len(rows.agent)] = rows.observation
            rows = rows._replace(observation=self.buffer[: len(rows.agent)])
        return self.spoil(rows) if self.spoil and len(rows.agent) else rows

    def start(self, scene):
        scenario = self.supply(scene)
        if scenario is None and self.flaw != "needs a scenario":
            self.refused |= {scene} if self.flaw == "asks only once" else set()
            return
        scenario.luck += self.flaw == "changes its scenario"
        extra = {"rolls dice": next(COUNTER), "scenes differ": scene, "remembers": self.started}.get(self.flaw, 0)
        self.started += 1
        earned = np.zeros(scenario.agent_count)
        self.walks[scene] = {
            "scenario": scenario,
            "luck": scenario.luck + extra,
            "time": 0,
            "earned": earned,
            "total": 0,
        }

    def rows_of(self, scene, walk):
        count, time = walk["scenario"].agent_count, walk["time"]
        agents = np.arange(max(time - 1, 0), count)
        rows = Rows.blank(len(agents), self.spec)
        rows.scene[:], rows.agent[:], rows.group[:], rows.elapsed[:] = scene, agents, agents % 2, time > 0
        rows.observation[:], rows.summary[:], rows.mask[:] = (time, walk["luck"]), time, (True, time % 2, True)
        rows.entities[:], rows.entity_mask[:], rows.image[:] = [[time], [np.nan]], (True, False), 200 + time
        rows.reward_parts[:, 0], rows.reward_parts[:, 1] = walk["earned"][agents], walk["luck"] * (time > 0)
        rows.reward[:] = rows.reward_parts.sum(axis=1)
        rows.status[agents == time - 1] = CUT_OFF if time == count else ENDED
        walk["time"] += self.flaw != "never ends"
        if time == count:
            rows.episodes.append(Episode(scene, walk["scenario"], {"score": walk["total"] + self.options.bonus}))
            del self.walks[scene]
            if self.flaw == "asks too early":
                self.supply(scene)
        return rows


class Flawed(Domain):
    name, version, options, generator = "flawed", 1, Options, Generator
    scenarios = {"three": "Three agents"}  # noqa: RUF012
    baselines = {"random": random_policy}  # noqa: RUF012

    def __init__(self, flaw="", spoil=None, sizes=None, **attributes):
        """`spoil` changes each call's rows, `sizes` fields of the Spec, and the rest the domain's attributes."""
        self.flaw, self.spoil, self.sizes = flaw, spoil, replace(SPEC, **sizes or {})
        self.__dict__.update(attributes)

    def spec(self, options):
        return replace(self.sizes, summary_size=next(COUNTER)) if self.flaw == "spec varies" else self.sizes

    def sources(self, scenarios, options):
        if isinstance(scenarios, Path):
            if scenarios.suffix != ".json" and self.flaw != "trusts files":
                raise InputError(f"{scenarios}: not JSON")
            return [Source(json.loads(scenarios.read_text()), self.flaw, scenarios)]
        agents = Generator.model_validate(scenarios if isinstance(scenarios, dict) else {}).agents
        held = threading.Lock() if self.flaw == "holds a lock" else None
        return [] if self.flaw == "no sources" else [Source(agents, self.flaw, held)]

    def simulator(self, scenes, supply, options, record=False):
        return Walks(self, scenes, supply, options)
