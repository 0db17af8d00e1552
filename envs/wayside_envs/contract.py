"""What a domain gives the platform: a batched simulator, sources of scenarios, and baselines."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from wayside_envs.settings import Settings

CHOOSING, ENDED, CUT_OFF = 0, 1, 2
"""A row's status. An agent that is cut off would have gone on, so its last observation still has a value."""


@dataclass(frozen=True)
class Spec:
    """The sizes that a policy is built for. None depends on the number of agents."""

    observation_size: int
    summary_size: int
    actions: tuple[str, ...]
    groups: tuple[str, ...] = ("agent",)
    """Kinds of agent, which may each have a policy of their own."""
    action_features: int = 0
    """If above 0, an observation ends with this many values for each action in turn.

    The actor then rates each allowed action with the same weights, from its values and the common ones before them.
    The critic reads only the common ones.
    """

    features: tuple[str, ...] = ()
    """The names of the common values. A stored policy reads its features by name, so a domain can add more."""
    action_feature_names: tuple[str, ...] = ()
    """The names of each action's values."""
    entities: int = 0
    """The most things, such as nearby trains, that a row describes one by one."""
    entity_features: tuple[str, ...] = ()
    """The names of each entity's values."""
    image: tuple[int, int, int] | None = None
    """The height, width and channels of a picture that each row has beside its observation."""
    reward_parts: tuple[str, ...] = ()
    """The names of the terms that add up to the reward."""
    continuous: bool = False
    """If set, `actions` names the parts of one action, each a number from -1 to 1, and the mask says which are used."""

    @property
    def common_size(self) -> int:
        return self.observation_size - len(self.actions) * self.action_features


class Scenario(Protocol):
    """All that decides an episode apart from the actions, chance included."""

    @property
    def name(self) -> str: ...

    @property
    def agent_count(self) -> int: ...


Saved = TypeVar("Saved", bound=Scenario)


class Source(Protocol):
    """A file or a generator. It pickles with all its data, so that other machines need no shared disk."""

    @property
    def name(self) -> str: ...

    @property
    def max_agents(self) -> int: ...

    def draw(self, seed: int) -> Any:
        """The scenario for this seed, always the same one. Seed 0 of a file is the file as saved."""


@dataclass(frozen=True)
class FileSource(Generic[Saved]):
    """Base of a source that holds one scenario from a file. Its `draw` says what a seed changes."""

    scenario: Saved

    @property
    def name(self) -> str:
        return self.scenario.name

    @property
    def max_agents(self) -> int:
        return self.scenario.agent_count


class Episode(NamedTuple):
    """The result of a scene that has ended."""

    scene: int
    scenario: Scenario
    metrics: dict[str, float]
    """`score`, where more is better, and the domain's own."""


class Rows(NamedTuple):
    """One row for each agent that has a choice to make now or has just ended, ordered by scene.

    Every agent gets exactly one last row, also if it never had a choice. The arrays belong to the caller.
    """

    scene: np.ndarray
    agent: np.ndarray
    group: np.ndarray
    """Index into `Spec.groups`."""
    observation: np.ndarray
    summary: np.ndarray
    """The scene's global state, or an order-free summary of it. Only a centralized critic may read it."""
    mask: np.ndarray
    """Which actions are allowed. Every row allows at least one."""
    reward: np.ndarray
    """Earned since the agent's last row."""
    elapsed: np.ndarray
    """Simulated time since the agent's last row."""
    status: np.ndarray
    episodes: list[Episode]
    """The scenes that ended in this call. Each starts its next scenario in the next call."""
    entities: Any = None
    """By row, entity and feature, in any order. Like the fields below, None unless the `Spec` has them."""
    entity_mask: Any = None
    """Which of a row's entities are there. The values of the others are never read."""
    image: Any = None
    """By row, height, width and channel, as uint8."""
    reward_parts: Any = None
    """By row and part. They add up to `reward`."""

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """The columns that these rows have, by name."""
        return {name: value for name, value in zip(self._fields, self, strict=True) if isinstance(value, np.ndarray)}

    def take(self, selection: np.ndarray | slice) -> "Rows":
        """Some of the rows, without the episodes."""
        return Rows(**{name: array[selection] for name, array in self.arrays.items()}, episodes=[])

    @classmethod
    def concatenate(cls, parts: Iterable["Rows"]) -> "Rows":
        """The rows and the episodes of one or more parts, in their order."""
        fields = dict(zip(cls._fields, zip(*parts, strict=True), strict=True))
        episodes = [episode for some in fields.pop("episodes") for episode in some]
        return cls(**{k: np.concatenate(v) for k, v in fields.items() if v[0] is not None}, episodes=episodes)

    @classmethod
    def blank(cls, count: int, spec: Spec) -> "Rows":
        """Zeroed rows of the right shapes and types."""
        return cls(
            scene=np.zeros(count, np.int32),
            agent=np.zeros(count, np.int32),
            group=np.zeros(count, np.int32),
            observation=np.zeros((count, spec.observation_size), np.float32),
            summary=np.zeros((count, spec.summary_size), np.float32),
            mask=np.zeros((count, len(spec.actions)), np.bool_),
            reward=np.zeros(count, np.float32),
            elapsed=np.zeros(count, np.float32),
            status=np.zeros(count, np.int8),
            episodes=[],
            entities=np.zeros((count, spec.entities, len(spec.entity_features)), np.float32) if spec.entities else None,
            entity_mask=np.zeros((count, spec.entities), np.bool_) if spec.entities else None,
            image=np.zeros((count, *spec.image), np.uint8) if spec.image else None,
            reward_parts=np.zeros((count, len(spec.reward_parts)), np.float32) if spec.reward_parts else None,
        )


Supply = Callable[[int], Any]
"""Gives the next scenario for the scene with this index, or None to leave it empty until another scene ends."""


class Simulator(ABC):
    """Many scenes at once. A call advances each one until it has rows; no rows means that all are empty."""

    continuous: bool = False
    """Set by a simulator whose `Spec` is continuous, for the policies that know no more than the simulator."""
    agent_steps: int = 0
    """Agents times steps, simulated so far."""

    @abstractmethod
    def reset(self) -> Rows:
        """Start a new scenario in every scene."""

    @abstractmethod
    def step(self, actions: np.ndarray) -> Rows:
        """Take one action for each of the last rows. Those of agents that have ended are ignored.

        An action is an index into `Spec.actions` or, if that is continuous, a row of numbers.
        Raises ValueError, and changes nothing, if a choosing agent's action is outside its mask.
        """

    def save_actions(self, scene: int, stem: Path) -> None:
        """Write what the scene's agents did, for a replay elsewhere. Needs `record=True`."""
        raise NotImplementedError("this domain cannot save its actions")


Policy = Callable[[Rows], np.ndarray]
"""Gives one allowed action for each row. It may have a memory, so it is shown every row once, the last ones too."""

PolicyFactory = Callable[[Simulator, int], Policy]
"""Builds a policy for a simulator and a seed."""


class Peer(NamedTuple):
    """One line of `wayside bench` that a domain measures itself."""

    what: str
    ours: float
    peer_name: str = ""
    """A line without one has no ratio."""
    peer: float = math.nan
    target: float = math.nan
    """The ratio of ours to the peer's that we aim for."""


class Domain(ABC):
    """One kind of problem. An instance is registered under the entry point group `wayside.domains`."""

    name: str
    version: int
    """Goes up whenever the same policy could score differently."""
    options: type[Settings]
    """Settings that hold for a whole run, such as the reward. All have defaults."""
    code_options: tuple[str, ...] = ()
    """The options that name code to run. These are never taken from a stored policy, only from the user."""
    learning_options: tuple[str, ...] = ()
    """The options that shape only learning, and never an evaluated score."""
    generator: type[Settings]
    """The settings that `sources` takes as a mapping."""
    scenarios: Mapping[str, str]
    """The built-in scenarios: name, without the domain's prefix, and description."""
    baselines: Mapping[str, PolicyFactory]
    """The rules, by name without the domain's prefix. The first line of a docstring describes each."""
    steering_baselines: tuple[str, ...] = ()
    """The rules that change the simulator itself and not just choose actions, so that none can be a teacher."""
    pretrained: Mapping[str, Path] = {}
    """The trained policies that come with the domain: name, without its prefix, and the folder of the export."""
    exporter: str | None = None
    """The import path of a function `(policy, folder, options)` that fills an empty folder for use outside Wayside.

    It gets a baseline's name (`str`) or the folder of a policy's files (`Path`), and the options to play under.
    """
    viewer: str | None = None
    """The import path of the class that draws the domain's episodes."""
    dialect: str | None = None
    """The import path of the class that words observations and actions for servers and language models."""
    penalties: tuple[str, ...] = ()
    """The metrics that tell where an episode's loss comes from, all in one unit."""
    objectives: tuple[str, ...] = ()
    """The metrics that trade against each other, less being better. The option `weights` maps each to its weight."""
    score_range: tuple[float, float] = (-math.inf, math.inf)
    """The lowest and the highest score that an episode can have."""
    version_1_spec: Spec | None = None
    """What policies that name no features read, once the domain has added some. Until then they read them all."""
    bench_agents: tuple[int, ...] = (25, 532)
    """The sizes that `wayside bench` times, unless it is given others."""

    @abstractmethod
    def spec(self, options: Any) -> Spec: ...

    @abstractmethod
    def sources(self, scenarios: str | Path | Mapping[str, Any], options: Any) -> list[Source]:
        """Open a built-in name (`str`), a file, folder or zip (`Path`), or a generator's settings.

        Raises InputError, or pydantic's ValidationError for bad settings.
        """

    @abstractmethod
    def simulator(self, scenes: int, supply: Supply, options: Any, record: bool = False) -> Simulator: ...

    def baselines_under(self, options: Any) -> Mapping[str, PolicyFactory]:
        """The rules that can play under these options."""
        return self.baselines

    def referee(self, scenario: Any, options: Any, record: bool = False) -> Simulator:
        """The simulator that judges one episode. It may be slower and truer than the one that trains."""
        scenarios = iter([scenario])
        return self.simulator(1, lambda _: next(scenarios, None), options, record)

    def appraise(self, scenario: Any, options: Any, metrics: Mapping[str, float]) -> dict[str, float]:
        """Further metrics of an evaluated episode that are too dear for training, such as the gap to a bound."""
        return {}

    def flat_order(self, options: Any) -> np.ndarray | slice:
        """For policies of formats 1 and 2, which know no images: the order in which they read values and pixels."""
        return slice(None)

    def bench_source(self, agents: int) -> Source:
        """Typical scenarios with this many agents."""
        raise NotImplementedError("this domain has no benchmark")

    def bench(self, source: Source, seconds: float) -> list[Peer]:
        """Time the simulator beside the one that it replaces."""
        return []


def random_policy(simulator: Simulator, seed: int) -> Policy:
    """Any allowed action, with equal chance."""
    rng = np.random.default_rng(seed)
    if simulator.continuous:
        return lambda rows: rng.uniform(-1, 1, rows.mask.shape).astype(np.float32)
    return lambda rows: np.where(rows.mask, rng.random(rows.mask.shape), -1).argmax(axis=1)
