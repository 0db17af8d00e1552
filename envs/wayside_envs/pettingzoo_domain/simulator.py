"""Many environments, stepped one by one, as one batch of rows."""

import weakref
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from wayside_envs.contract import CHOOSING, Episode, Rows, Simulator, Supply, random_policy
from wayside_envs.errors import InputError
from wayside_envs.pettingzoo_domain.episode import Agent, Due, Match
from wayside_envs.pettingzoo_domain.layout import Summary, layout_of, read_state, seats_of
from wayside_envs.pettingzoo_domain.making import Env, EnvPool, Recipe, recipe_of
from wayside_envs.pettingzoo_domain.playing import play
from wayside_envs.pettingzoo_domain.settings import Game, Options

PROBE_STEPS = 25


class Running(NamedTuple):
    env: Env
    match: Match
    play: Iterator[bool]


class PettingZooSimulator(Simulator):
    """Agents write into one table, with a slot for each agent of each scene. A call copies out those that are due."""

    def __init__(self, scenes: int, supply: Supply, options: Options, summary: Summary) -> None:
        self._supply, self._options, self._summary = supply, options, summary
        self._recipe = recipe_of(options)
        self._spec, seats, _ = layout_of(self._recipe)
        self.continuous = self._spec.continuous
        self._pool = EnvPool(options, scenes)
        weakref.finalize(self, self._pool.close)
        self._running: list[Running | None] = [None] * scenes
        self._seat_count = count = len(seats)
        self._latest = latest = Rows.blank(scenes * count, self._spec)._replace(summary=np.zeros(0))
        latest.scene[:] = np.repeat(np.arange(scenes), count)
        latest.group[:] = [seat.group for seat in seats.values()] * scenes
        self._present = np.zeros(scenes * count, np.bool_)
        """The agents that have had a row, and not their last."""
        self._states = np.zeros((scenes, self._spec.summary_size), np.float32)
        sizes = np.array([seat.writer.size for seat in seats.values()])
        self._unpadded = np.flatnonzero(np.arange(self._spec.observation_size) < sizes[:, None])
        self._members = np.arange(len(self._spec.groups))[:, None] == latest.group[:count]
        self._due = Due([], [])
        self._slots = self._choosing = np.zeros(0, np.intp)

    def reset(self) -> Rows:
        self._running = [None] * len(self._running)
        return self._advance()

    def step(self, actions: np.ndarray) -> Rows:
        chosen, agents = self._checked(np.asarray(actions)), self._due.agents
        for row, action in zip(self._choosing.tolist(), chosen if self.continuous else chosen.tolist(), strict=True):
            agent = agents[row]
            agent.action = agent.decode(action)
            agent.decisions += 1
        return self._advance()

    def _checked(self, actions: np.ndarray) -> np.ndarray:
        """The actions of the choosing rows."""
        count, width = len(self._slots), len(self._spec.actions)
        shape, kinds = ((count, width), "iuf") if self.continuous else ((count,), "iu")
        if actions.shape != shape or (count and actions.dtype.kind not in kinds):
            wanted = "numbers" if self.continuous else "whole numbers"
            raise ValueError(f"the actions must be {wanted} of shape {shape}, not {actions.dtype} of {actions.shape}")
        chosen, slots = actions, self._slots
        if len(self._choosing) < count:
            chosen, slots = actions[self._choosing], slots[self._choosing]
        if self.continuous:
            allowed = (np.isfinite(chosen) | ~self._latest.mask[slots]).all(axis=1)
        else:
            inside = chosen.astype(np.intp) % width
            allowed = self._latest.mask[slots, inside] & (inside == chosen)
        if not allowed.all():
            row = self._choosing[allowed.argmin()]
            raise ValueError(f"the action {actions[row]} of row {row} is not allowed")
        return chosen

    def _advance(self) -> Rows:
        self._due.agents.clear()
        self._due.values.clear()
        episodes = []
        for scene, running in enumerate(self._running):
            if not (running := running or self._start(scene)):
                continue
            if not next(running.play, False):
                episodes.append(Episode(scene, running.match.game, running.match.finish()))
                self._running[scene] = None
            if self._summary is Summary.STATE:
                self._keep_state(scene, running.env)
        return self._gather(episodes)

    def _keep_state(self, scene: int, env: Env) -> None:
        """A state that is made of the live agents' values is gone with the last of them. The latest then stays."""
        state = np.zeros(0)
        with nullcontext() if env.agents else suppress(Exception):
            state = read_state(env)
        if not len(state):
            return
        if len(state) > (size := self._spec.summary_size):
            raise InputError(f"{self._options.env!r}: its state() grew from {size} values to {len(state)}")
        self._states[scene, : len(state)], self._states[scene, len(state) :] = state, 0

    def _start(self, scene: int) -> Running | None:
        game = self._supply(scene)
        if game is None:
            return None
        first, latest = scene * self._seat_count, self._latest
        for column in latest.observation, latest.mask, latest.image, self._present:
            if column is not None:
                column[first : first + self._seat_count] = 0
        agents = {}
        for index, (name, seat) in enumerate(seats_of(self._recipe, game.kwargs).items()):
            agents[name] = Agent(name, seat, first + seat.place, latest, self._due, self._options.summed_info)
            latest.agent[first + seat.place] = index
        env, match = self._pool.lend(scene, game.kwargs), Match(game, agents)
        self._running[scene] = Running(env, match, play(env, match))
        return self._running[scene]

    def _gather(self, episodes: list[Episode]) -> Rows:
        latest = self._latest
        places, reward, elapsed, status = np.array(self._due.values, np.float64).reshape(-1, 4).T
        self._slots = slots = places.astype(np.intp)
        scene = latest.scene[slots]
        rows = Rows(
            scene=scene,
            agent=latest.agent[slots],
            group=latest.group[slots],
            observation=latest.observation.take(slots, axis=0),
            summary=self._summaries().take(scene, axis=0),
            mask=latest.mask.take(slots, axis=0),
            reward=reward.astype(np.float32),
            elapsed=elapsed.astype(np.float32),
            status=status.astype(np.int8),
            episodes=episodes,
            image=None if latest.image is None else latest.image.take(slots, axis=0),
        )
        self.agent_steps += int(sum(self._due.values[2::4]))
        self._choosing = (status == CHOOSING).nonzero()[0]
        if len(self._choosing) < len(slots):
            ended = slots[status != CHOOSING]
            latest.observation[ended], self._present[ended] = 0, False
        return rows

    def _summaries(self) -> np.ndarray:
        """By scene. An agent counts from its first row to its last."""
        scenes, observations = len(self._running), self._latest.observation
        if self._summary is Summary.JOINED:
            joined = observations.reshape(scenes, -1)
            return joined if joined.shape[1] == len(self._unpadded) else joined.take(self._unpadded, axis=1)
        if self._summary is Summary.MEANS:
            self._present[self._slots] = True
            members = (self._members & self._present.reshape(scenes, 1, -1)).astype(np.float32)
            sums = members @ observations.reshape(scenes, self._seat_count, -1)
            return (sums / np.maximum(members.sum(axis=2, keepdims=True), 1)).reshape(scenes, -1)
        return self._states


@lru_cache(maxsize=8)
def cheapest_summary(recipe: Recipe) -> Summary:
    """`state()` can cost as much as a step. It is spared if a trial shows it to be only the observations joined."""
    spec, seats, summary = layout_of(recipe)
    if summary is not Summary.STATE or spec.summary_size != sum(seat.writer.size for seat in seats.values()):
        return summary
    options, game = recipe.options, Game("probe", len(seats), PROBE_STEPS)
    stated, joined = (PettingZooSimulator(1, lambda _: game, options, way) for way in (summary, Summary.JOINED))
    policy, rows, others = random_policy(stated, 0), stated.reset(), joined.reset()
    while all(np.array_equal(array, others.arrays[name]) for name, array in rows.arrays.items()):
        if rows.episodes:
            return Summary.JOINED
        actions = policy(rows)
        rows, others = stated.step(actions), joined.step(actions)
    return summary
