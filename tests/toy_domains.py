"""Tiny domains with known best scores, for testing the learning code."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from wayside_envs.contract import CHOOSING, ENDED, Domain, Episode, Rows, Settings, Simulator, Spec, random_policy


class Options(Settings):
    pass


class Generator(Settings):
    agents: int = 3


@dataclass(frozen=True)
class Scenario:
    agent_count: int
    seed: int
    name: str = "toy"


@dataclass(frozen=True)
class Source:
    max_agents: int
    name: str = "toy"

    def draw(self, seed):
        return Scenario(self.max_agents, seed)


class ScriptedSimulator(Simulator):
    """Each scene is a generator that yields rows, is sent their actions, and returns its last rows and its score."""

    def __init__(self, domain, scenes, supply):
        self.domain, self.supply = domain, supply
        self.games, self.slices = [None] * scenes, {}

    def reset(self):
        self.games = [None] * len(self.games)
        return self.step(None)

    def step(self, actions):
        parts, episodes, start = [Rows.blank(0, self.domain.sizes)], [], 0
        for scene, game in enumerate(self.games):
            if game is None:
                if (scenario := self.supply(scene)) is None:
                    continue
                script = self.domain.play(scenario.agent_count, np.random.default_rng(scenario.seed))
                self.games[scene], rows = (scenario, script), next(script)
            else:
                scenario, script = game
                try:
                    rows = script.send(actions[self.slices[scene]])
                except StopIteration as end:
                    (rows, score), self.games[scene] = end.value, None
                    episodes.append(Episode(scene, scenario, {"score": float(score)}))
            rows.scene[:] = scene
            self.slices[scene] = slice(start, start := start + len(rows.scene))
            self.agent_steps += scenario.agent_count
            parts.append(rows)
        return Rows.concatenate(parts)._replace(episodes=episodes)


class ToyDomain(Domain):
    version, options, generator = 1, Options, Generator
    scenarios: ClassVar = {"small": "Three agents."}
    baselines: ClassVar = {"random": random_policy}

    def spec(self, options):
        return self.sizes

    def sources(self, scenarios, options):
        return [Source(Generator.model_validate(scenarios if isinstance(scenarios, dict) else {}).agents)]

    def simulator(self, scenes, supply, options, record=False):
        return ScriptedSimulator(self, scenes, supply)

    def bench_source(self, agents):
        return Source(agents)

    def rows(self, agents, status=CHOOSING):
        rows = Rows.blank(len(agents), self.sizes)
        rows.agent[:], rows.status[:], rows.mask[:], rows.elapsed[:] = agents, status, True, 1
        return rows


class Signs(ToyDomain):
    """An agent sees a sign, and earns 1 for the action that it shows. Where that is masked, the next one earns it.

    The mask is not in the observation. Agent i starts at step i % 3 and chooses 2 + i % 2 times.
    With `contrary`, the group "odd" must answer two further on, which no shared policy can tell.
    """

    sizes = Spec(observation_size=4, summary_size=1, actions=("a", "b", "c", "d"), groups=("even", "odd"))

    def __init__(self, name, contrary):
        self.name, self.contrary = name, contrary

    def play(self, count, rng):
        everyone = np.arange(count)
        first = everyone % 3
        last = first + 2 + everyone % 2
        rewards, total = np.zeros(count), 0
        for step in range(last.max() + 1):
            agents = everyone[(first <= step) & (step <= last)]
            rows, index = self.rows(agents, np.where(step == last[agents], ENDED, CHOOSING)), np.arange(len(agents))
            signs, blocked = rng.integers(4, size=len(agents)), rng.random(len(agents)) < 0.3
            wanted = (signs + 2 * self.contrary * (agents % 2)) % 4
            rows.observation[index, signs], rows.mask[index, wanted] = 1, ~blocked
            rows.group[:], rows.reward[:] = agents % 2, rewards[agents]
            if step == last.max():
                return rows, total / (last - first).sum()
            actions, choosing = (yield rows), rows.status == CHOOSING
            if not rows.mask[index, actions][choosing].all():
                raise ValueError("an action is outside its mask")
            rewards[agents] = (actions == (wanted + blocked) % 4) & choosing
            total += rewards[agents].sum()


class Relay(ToyDomain):
    """An agent sees a sign and answers it. The scene's summary shows whether it was right, but the agent never sees.

    Its reward comes one choice later. With `gae_lambda=0` the credit can pass only through the value of the moment
    between, which only a critic that reads the summary can know.
    """

    name = "relay"
    sizes = Spec(observation_size=4, summary_size=1, actions=("a", "b", "c", "d"))

    def play(self, count, rng):
        agents, signs = np.arange(count), rng.integers(4, size=count)
        asked, between, end = self.rows(agents), self.rows(agents), self.rows(agents, ENDED)
        asked.observation[agents, signs] = 1
        right = ((yield asked) == signs).mean()
        between.summary[:] = end.reward[:] = right
        yield between
        return end, right


class Prices(ToyDomain):
    """Each action has a price, and a common value says whether the dearest or the cheapest allowed one earns 1."""

    name = "prices"
    sizes = Spec(observation_size=1 + 12 * 2, summary_size=1, actions=tuple("abcdefghijkl"), action_features=2)

    def play(self, count, rng):
        agents, wish = np.arange(count), rng.choice([-1, 1], size=(count, 1))
        asked, end = self.rows(agents), self.rows(agents, ENDED)
        prices, noise = rng.uniform(-1, 1, (2, count, 12))
        asked.mask[:] = rng.random((count, 12)).argsort(axis=1) < 4
        asked.observation[:, :1], asked.observation[:, 1::2], asked.observation[:, 2::2] = wish, prices, noise
        end.reward[:] = (yield asked) == np.where(asked.mask, wish * prices, -2).argmax(axis=1)
        return end, end.reward.mean()


PRICES = Prices()
SIGNS = Signs("signs", contrary=False)
CONTRARY_SIGNS = Signs("contrary-signs", contrary=True)
RELAY = Relay()
