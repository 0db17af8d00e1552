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
        self.domain, self.supply, self.continuous = domain, supply, domain.sizes.continuous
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


class Recall(ToyDomain):
    """An agent sees a sign in its first row, and must answer it in its last choice, with only blanks between.

    Agents choose at their own random moments, so that neither the step nor the order of the rows tells who is who.
    """

    name = "recall"
    sizes = Spec(observation_size=4, summary_size=1, actions=("a", "b", "c"), features=("a", "b", "c", "answer_now"))

    def play(self, count, rng):
        signs, made, right = rng.integers(3, size=count), np.zeros(count, int), np.zeros(count)
        last = rng.integers(2, 6, size=count)
        while True:
            agents = rng.permutation(np.flatnonzero((made <= last + 1) & (rng.random(count) < 0.6)))
            if not len(agents):
                continue
            rows = self.rows(agents, np.where(made[agents] > last[agents], ENDED, CHOOSING))
            rows.observation[np.arange(len(agents)), signs[agents]] = made[agents] == 0
            rows.observation[:, 3], rows.reward[:] = made[agents] == last[agents], right[agents]
            answering = rows.observation[:, 3] == 1
            made[agents] += 1
            if (made > last + 1).all():
                return rows, right.mean()
            right[agents] += ((yield rows) == signs[agents]) & answering


class Neighbours(ToyDomain):
    """An agent must answer with the colour of its nearest neighbour, of whom it has 1 to 6. Absent ones hold lies."""

    name = "neighbours"
    sizes = Spec(1, 1, ("red", "green", "blue"), entities=6, entity_features=("distance", "red", "green", "blue"))

    def play(self, count, rng):
        agents = np.arange(count)
        asked, end = self.rows(agents), self.rows(agents, ENDED)
        colours, distances = rng.integers(3, size=(count, 6)), rng.permuted(np.tile(np.arange(6), (count, 1)), axis=1)
        asked.entity_mask[:] = rng.random((count, 6)).argsort(axis=1) <= rng.integers(6, size=(count, 1))
        asked.entities[..., 0], asked.entities[..., 1:] = distances / 3, np.eye(3)[colours]
        nearest = np.where(asked.entity_mask, distances, 9).argmin(axis=1)
        end.reward[:] = (yield asked) == colours[agents, nearest]
        return end, end.reward.mean()


class Witness(Relay):
    """As Relay, but only agent 0 answers, and what shows whether it was right is the other agent's observation."""

    name = "witness"
    sizes = Spec(observation_size=5, summary_size=1, actions=("a", "b", "c", "d"))

    def play(self, count, rng):
        sign = rng.integers(4)
        asked, between, end = self.rows([0]), self.rows([0, 1]), self.rows([0, 1], ENDED)
        asked.observation[0, sign] = 1
        right = float((yield asked)[0] == sign)
        between.observation[1, 4], end.reward[0] = 1 + right, right
        yield between
        return end, right


class Spot(ToyDomain):
    """An agent must say in which quarter of a noisy picture the bright spot is."""

    name = "spot"
    sizes = Spec(observation_size=0, summary_size=1, actions=("a", "b", "c", "d"), image=(10, 10, 2))

    def play(self, count, rng):
        agents, (row, column) = np.arange(count), rng.integers(10, size=(2, count))
        asked, end = self.rows(agents), self.rows(agents, ENDED)
        asked.image[:] = rng.integers(30, size=asked.image.shape)
        asked.image[agents, row, column, 1] = 255
        end.reward[:] = (yield asked) == row // 5 * 2 + column // 5
        return end, end.reward.mean()


class Aim(ToyDomain):
    """Continuous: an agent earns 1 less its distance from a point that it sees. Odd agents move along one axis only."""

    name = "aim"
    sizes = Spec(2, 1, ("x", "y"), continuous=True, reward_parts=("base", "distance"))

    def play(self, count, rng):
        agents = np.arange(count)
        asked, end = self.rows(agents), self.rows(agents, ENDED)
        asked.mask[1::2, 1] = False
        asked.observation[:] = rng.uniform(-0.8, 0.8, (count, 2))
        actions = yield asked
        if np.abs(actions).max() > 1:
            raise ValueError("an action is out of range")
        end.reward_parts[:, 0] = 1
        end.reward_parts[:, 1] = -np.linalg.norm((actions - asked.observation) * asked.mask, axis=1)
        end.reward[:] = end.reward_parts.sum(axis=1)
        return end, end.reward.mean()


class Lock(ToyDomain):
    """A combination lock: an agent sees a sign at each of its steps, and is paid only if it answers all of them right.

    A wrong answer shows as a flag from then on, which a rule that never errs never meets. All agents of a scene also
    get the same windfall, which no action changes and no observation tells.
    """

    sizes = Spec(observation_size=5, summary_size=1, actions=("a", "b", "c", "d"))
    baselines: ClassVar = {"random": random_policy, "reader": lambda *_: lambda rows: rows.observation[:, :4].argmax(1)}

    def __init__(self, name, steps, pays_in_part=False, windfall=0):
        self.name, self.steps, self.pays_in_part, self.windfall = name, steps, pays_in_part, windfall

    def play(self, count, rng):
        agents, right = np.arange(count), np.zeros(count)
        for step, signs in enumerate(rng.integers(4, size=(self.steps, count))):
            rows = self.rows(agents)
            rows.observation[agents, signs], rows.observation[:, 4] = 1, right < step
            right += (yield rows) == signs
        end, earned = self.rows(agents, ENDED), right / self.steps if self.pays_in_part else right == self.steps
        end.reward[:] = earned + self.windfall * rng.normal()
        return end, np.mean(earned)


RECALL, NEIGHBOURS, WITNESS, SPOT, AIM = Recall(), Neighbours(), Witness(), Spot(), Aim()
LOCK = Lock("lock", steps=12)
WINDFALL = Lock("windfall", steps=2, pays_in_part=True, windfall=1000)
