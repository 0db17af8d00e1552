"""Any PettingZoo environment with discrete actions, as a domain."""

import math
import pkgutil
import re
import weakref
from collections import defaultdict
from collections.abc import Generator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache, reduce
from pathlib import Path
from types import MappingProxyType, ModuleType
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv
from pydantic import Field, JsonValue

from wayside_envs.contract import (
    CHOOSING,
    CUT_OFF,
    ENDED,
    Domain,
    Episode,
    Rows,
    Settings,
    Simulator,
    Source,
    Spec,
    Supply,
    random_policy,
)
from wayside_envs.errors import InputError

MAX_ACTIONS = 100_000


class Options(Settings):
    env: str = ""
    """The import path of what makes the environment, or of a module with `parallel_env` or `env`."""
    kwargs: dict[str, JsonValue] = Field(default={})
    """Its arguments."""


class Limits(Settings):
    max_steps: int = Field(default=10_000, ge=1)
    """An episode is cut off once an agent has made this many choices."""


@dataclass(frozen=True)
class Game:
    """Both a source and its scenarios, which differ only in the seed for `reset`."""

    name: str
    agent_count: int
    max_steps: int
    seed: int = 0

    @property
    def max_agents(self) -> int:
        return self.agent_count

    def draw(self, seed: int) -> "Game":
        return replace(self, seed=int(seed))


def make_env(options: Options) -> ParallelEnv | AECEnv:
    if not options.env:
        raise InputError("the option env is not set; give the environment's import path, such as package.module:env")
    try:
        maker = pkgutil.resolve_name(options.env)
        if isinstance(maker, ModuleType):
            maker = getattr(maker, "parallel_env", None) or maker.env
        env = maker(**options.kwargs)
    except Exception as error:
        raise InputError(f"cannot make the environment {options.env!r}: {type(error).__name__}: {error}") from error
    if not isinstance(env, ParallelEnv | AECEnv):
        raise InputError(f"{options.env!r} makes a {type(env).__name__}, not a PettingZoo environment")
    return env


class Seat:
    """Translates between one agent's spaces and rows."""

    def __init__(self, env: ParallelEnv | AECEnv, agent: Any, index: int) -> None:
        self.index = index
        self.group = re.sub(r"[\W_]*\d+\W*$", "", str(agent)) or "agent"
        self._seen, self._actions = env.observation_space(agent), env.action_space(agent)
        if isinstance(self._seen, spaces.Dict):
            self._seen = spaces.Dict({key: space for key, space in self._seen.items() if key != "action_mask"})
        if not self._seen.is_np_flattenable:
            raise InputError(f"the observations of {agent} have no fixed size: {self._seen}")
        if isinstance(self._actions, spaces.Discrete):
            self._shape = [int(self._actions.n)]
        elif isinstance(self._actions, spaces.MultiDiscrete) and self._actions.nvec.ndim == 1:
            self._shape = self._actions.nvec.tolist()
        else:
            raise InputError(f"the actions of {agent} are {self._actions}; only Discrete and MultiDiscrete will do")
        self.observation_size, self.action_count = spaces.flatdim(self._seen), math.prod(self._shape)
        if self.action_count > MAX_ACTIONS:
            raise InputError(f"{agent} has {self.action_count:,} actions; at most {MAX_ACTIONS:,} will do")

    def flatten(self, observation: Any) -> Any:
        return spaces.flatten(self._seen, observation)

    def mask(self, observation: Any, info: Mapping[str, Any]) -> np.ndarray | bool:
        """The environment's mask, from the observation or the info. Without one, or an empty one, all is allowed."""
        holder = observation if isinstance(observation, Mapping) and "action_mask" in observation else info
        mask = holder.get("action_mask")
        if mask is None:
            return True
        if len(self._shape) > 1:
            mask = reduce(np.multiply.outer, np.split(np.hstack(mask), np.cumsum(self._shape[:-1])))
        return np.ravel(mask) != 0 if np.any(mask) else True

    def action(self, index: int) -> Any:
        if isinstance(self._actions, spaces.MultiDiscrete):
            return (self._actions.start + np.unravel_index(index, self._shape)).astype(self._actions.dtype)
        return int(self._actions.start) + index


@lru_cache(maxsize=8)
def _layout(options_json: str) -> tuple[dict[Any, Seat], Spec]:
    """Each agent's seat, and the sizes that fit them all."""
    options = Options.model_validate_json(options_json)
    env = make_env(options)
    try:
        env.reset(seed=0)
        if not getattr(env, "possible_agents", None):
            raise InputError(f"{options.env!r} has no possible_agents, so its agents' spaces cannot be known")
        seats = {agent: Seat(env, agent, index) for index, agent in enumerate(env.possible_agents)}
    finally:
        env.close()
    size = max(seat.observation_size for seat in seats.values())
    actions = tuple(map(str, range(max(seat.action_count for seat in seats.values()))))
    return seats, Spec(size, size, actions, tuple(dict.fromkeys(seat.group for seat in seats.values())))


class Report(NamedTuple):
    """What the environment tells one agent."""

    observation: Any
    reward: float
    status: int
    info: Mapping[str, Any]


Play = Generator[dict[Any, Report], dict[Any, Any], None]
"""Yields reports by agent, and is sent the actions of those that are choosing. In the last yield, none is."""


def _status(terminated: bool, truncated: bool) -> int:
    return ENDED if terminated else CUT_OFF if truncated else CHOOSING


def _play_parallel(env: ParallelEnv, game: Game) -> Play:
    observations, infos = env.reset(seed=game.seed)
    reports = {agent: Report(observations[agent], 0.0, CHOOSING, infos.get(agent, {})) for agent in env.agents}
    for step in range(1, game.max_steps + 1):
        actions = yield reports
        observations, rewards, terminations, truncations, infos = env.step(actions)
        live = set(env.agents)
        reports = {}
        for agent in dict.fromkeys([*actions, *env.agents]):
            truncated = truncations.get(agent, False) or step == game.max_steps
            status = _status(terminations.get(agent, False) or not (truncated or agent in live), truncated)
            reports[agent] = Report(observations.get(agent), rewards.get(agent, 0.0), status, infos.get(agent, {}))
    yield reports


def _play_in_turns(env: AECEnv, game: Game) -> Play:
    env.reset(seed=game.seed)
    earned: dict[Any, float] = defaultdict(float)
    choices: dict[Any, int] = defaultdict(int)
    reports = {}

    def report(agent: Any, out_of_time: bool = False) -> Report:
        status = _status(env.terminations[agent], env.truncations[agent] or out_of_time)
        return Report(env.observe(agent), earned.pop(agent, 0.0), status, env.infos[agent])

    while env.agents and choices[env.agent_selection] < game.max_steps:
        agent, action = env.agent_selection, None
        reports[agent] = report(agent)
        if reports[agent].status == CHOOSING:
            action = (yield reports)[agent]
            reports = {}
            choices[agent] += 1
        env.step(action)
        for other, reward in env.rewards.items():
            earned[other] += reward
    yield reports | {agent: report(agent, out_of_time=True) for agent in env.agents}


class Table:
    """One episode in progress. Each agent's turn counts as one unit of time."""

    def __init__(self, env: ParallelEnv | AECEnv, game: Game, seats: dict[Any, Seat], spec: Spec, scene: int) -> None:
        self._game, self._seats, self._spec, self._scene = game, seats, spec, scene
        self._play = _play_parallel(env, game) if isinstance(env, ParallelEnv) else _play_in_turns(env, game)
        self._returns: dict[Any, float] = {}
        self._latest: dict[Any, np.ndarray] = {}
        """The latest observation of each live agent."""
        self._row_agents: list[Any] = []
        self._choices = 0
        self.rows = self._as_rows(next(self._play))

    def step(self, actions: np.ndarray) -> None:
        rows = zip(self._row_agents, actions.tolist(), self.rows.status.tolist(), strict=True)
        chosen = {agent: self._seats[agent].action(action) for agent, action, status in rows if status == CHOOSING}
        self._choices += len(chosen)
        self.rows = self._as_rows(self._play.send(chosen))

    def _as_rows(self, reports: dict[Any, Report]) -> Rows:
        over = all(report.status != CHOOSING for report in reports.values())
        # The contract gives a last row also to agents that never entered, or left without a word.
        absent = [agent for agent in self._seats if agent in self._latest or agent not in self._returns] if over else []
        self._row_agents = list(dict.fromkeys([*reports, *absent]))
        rows = Rows.blank(len(self._row_agents), self._spec)
        rows.scene[:], rows.status[:] = self._scene, ENDED
        for row, agent in enumerate(self._row_agents):
            seat, report = self._seats[agent], reports.get(agent)
            rows.agent[row], rows.group[row] = seat.index, self._spec.groups.index(seat.group)
            rows.mask[row, : seat.action_count] = seat.mask(report.observation, report.info) if report else True
            if report:
                if report.observation is not None:
                    rows.observation[row, : seat.observation_size] = seat.flatten(report.observation)
                rows.reward[row], rows.status[row] = report.reward, report.status
                rows.elapsed[row] = agent in self._returns
                self._returns[agent] = self._returns.get(agent, 0.0) + float(report.reward)
                self._latest[agent] = rows.observation[row]
        rows.summary[:] = sum(self._latest.values()) / max(len(self._latest), 1)
        for agent, report in reports.items():
            if report.status != CHOOSING:
                del self._latest[agent]
        if over:
            score = sum(self._returns.values()) / max(len(self._returns), 1)
            rows.episodes.append(Episode(self._scene, self._game, {"score": score, "decisions": self._choices}))
        return rows


class PettingZooSimulator(Simulator):
    """Each scene has an environment of its own, and they are stepped one by one."""

    def __init__(self, scenes: int, supply: Supply, options: Options) -> None:
        self._supply, self._options = supply, options
        self._seats, self._spec = _layout(options.model_dump_json())
        self._envs: dict[int, ParallelEnv | AECEnv] = {}
        self._tables: list[Table | None] = [None] * scenes

    def reset(self) -> Rows:
        self._tables = [self._start(scene) for scene in range(len(self._tables))]
        return self._gather()

    def step(self, actions: np.ndarray) -> Rows:
        actions = np.asarray(actions)
        if actions.shape != self._choosing.shape:
            raise ValueError(f"{len(self._choosing)} rows need as many actions, not {actions.shape}")
        offered = self._mask & (actions[:, None] == np.arange(self._mask.shape[1]))
        if (refused := np.flatnonzero(self._choosing & ~offered.any(axis=1))).size:
            raise ValueError(f"the action {actions[refused[0]]} of row {refused[0]} is not allowed")
        self.agent_steps += int(self._choosing.sum())
        end = 0
        for scene, table in enumerate(self._tables):
            start, end = end, end + (len(table.rows.agent) if table else 0)
            if table and not table.rows.episodes:
                table.step(actions[start:end])
            else:
                self._tables[scene] = self._start(scene)
        return self._gather()

    def _start(self, scene: int) -> Table | None:
        game = self._supply(scene)
        if game is None:
            return None
        if scene not in self._envs:
            self._envs[scene] = make_env(self._options)
            weakref.finalize(self, self._envs[scene].close)
        return Table(self._envs[scene], game, self._seats, self._spec, scene)

    def _gather(self) -> Rows:
        parts = [Rows.blank(0, self._spec), *(table.rows for table in self._tables if table)]
        rows = Rows.concatenate(parts)
        self._mask, self._choosing = rows.mask.copy(), rows.status == CHOOSING
        return rows


class PettingZooDomain(Domain):
    name = "pettingzoo"
    version = 1
    options = Options
    code_options = ("env", "kwargs")
    generator = Limits
    scenarios = MappingProxyType({"default": "The environment that the options env and kwargs name"})
    baselines = MappingProxyType({"random": random_policy})

    def spec(self, options: Options) -> Spec:
        return _layout(options.model_dump_json())[1]

    def sources(self, scenarios: str | Path | Mapping[str, Any], options: Options) -> list[Source]:
        if isinstance(scenarios, Path):
            raise InputError(f"{scenarios}: the domain pettingzoo reads no files; its scenario is pettingzoo/default")
        limits = Limits() if isinstance(scenarios, str) else Limits.model_validate(scenarios)
        name = "pettingzoo/default" if limits == Limits() else f"pettingzoo/{limits.max_steps} steps"
        return [Game(name, len(_layout(options.model_dump_json())[0]), limits.max_steps)]

    def simulator(self, scenes: int, supply: Supply, options: Options, record: bool = False) -> Simulator:
        return PettingZooSimulator(scenes, supply, options)


PETTINGZOO = PettingZooDomain()
