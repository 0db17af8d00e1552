"""An episode in JSON, for servers, and in text, for language models."""

import contextlib
import json
import math
import pkgutil
import re
from typing import Annotated, Any, ClassVar, NotRequired, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict, Discriminator, Tag, ValidationError
from typing_extensions import TypedDict

from wayside_envs.contract import CHOOSING, Domain, PolicyFactory, Rows, Settings, Simulator, Spec
from wayside_envs.errors import InputError, RunError

PASS = {"pass": True}
"""The action, in every dialect, that lets a turn go by. In Python it is None."""
MAX_REPLY = 100_000
PIXELS_IN_TEXT = 16
"""The most rows and columns of an image that a prompt spells out."""
_THOUGHT = r"(?:\w+:)?(?:think|thinking|thought|reasoning|scratchpad)"
THINKING_STARTS = re.compile(rf"(?i)<{_THOUGHT}>|\[think\]|◁think▷|<\|begin_of_thought\|>|<\|channel\|>analysis")
THINKING_ENDS = re.compile(rf"(?i)</{_THOUGHT}>|\[/think\]|◁/think▷|<\|end_of_thought\|>|<\|channel\|>final")
"""Each family of models has its own marks, which an endpoint without a parser for them leaves in the reply."""

Kind = TypeVar("Kind", bound="Message")


class EpisodeLost(RunError):
    """The simulator failed in mid-step, as when SUMO is killed. That is no fault of the action, so no InputError."""


class Message(BaseModel):
    """Base of everything that a client sends."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, use_attribute_docstrings=True)

    @classmethod
    def read(cls: type[Kind], data: Any) -> Kind:
        try:
            return cls.model_validate(data)
        except ValidationError as failure:
            raise InputError(explain(failure.errors()[0])) from None


def explain(problem: Any) -> str:
    """One of pydantic's errors, as a short line."""
    cause = {
        "missing": "is missing",
        "extra_forbidden": "unknown key",
        "model_type": "should be a JSON object",
        "model_attributes_type": "should be a JSON object",
    }.get(problem["type"], problem["msg"].removeprefix("Input "))
    place = ".".join(map(str, problem["loc"]))
    return f"{place:.80}: {cause}" if place else cause


class Choice(Message):
    agent: int
    action: Annotated[
        Annotated[str, Tag("name")] | Annotated[dict[str, float], Tag("numbers")],
        Discriminator(lambda value: "numbers" if isinstance(value, dict) else "name"),
    ]
    """One of the agent's `allowed`. Where actions are `continuous`, a number from -1 to 1 for each of them."""


class Choices(Message):
    actions: list[Choice]
    """One for each agent in the observation."""


class Agent(TypedDict):
    agent: int
    group: str
    features: list[float]
    allowed: list[str]
    entities: NotRequired[list[list[float]]]
    """The features of each entity that is there."""
    image: NotRequired[list[list[list[int]]]]
    """By height, width and channel."""


class Agents(TypedDict):
    """The agents that have a choice to make now."""

    agents: list[Agent]
    feature_names: NotRequired[list[str]]
    entity_feature_names: NotRequired[list[str]]
    continuous: NotRequired[bool]


class Dialect:
    """Translates between a simulator's one scene and a client. As it stands, it serves any domain.

    It is shown each call's rows (`see`). While it `asks`, the client is given `observe()` and its action goes to
    `hear`. The simulator then steps with `chosen`.
    """

    action: ClassVar[type[Message]] = Choices
    observation: ClassVar[type] = Agents
    """The type of `observe()`, for the schema."""
    rules: ClassVar[str] = (
        "You choose for agents in a simulation, so that they earn the most reward. Give each listed agent one of its "
        'allowed actions. Reply with JSON only: {"actions": [{"agent": NUMBER, "action": "NAME"}, ...]}'
    )
    """What a language model is told first."""

    def __init__(self, domain: Domain, options: Settings, simulator: Simulator) -> None:
        """The simulator has just been reset."""
        self.spec, self.simulator = domain.spec(options), simulator
        self.asks = False
        """Whether the simulator has to wait for the client."""
        self._earned, self._feature_names = 0.0, _feature_names(self.spec)

    def see(self, rows: Rows) -> None:
        self.rows, self.choosing = rows, (rows.status == CHOOSING).nonzero()[0].tolist()
        self.chosen: np.ndarray = (
            np.zeros(rows.mask.shape, np.float32) if self.spec.continuous else rows.mask.argmax(axis=1)
        )
        """An action for each row: the first allowed one, or zeros, until `hear` knows better."""
        self.asks = bool(self.choosing)
        self._earned += sum(rows.reward.tolist())

    def observe(self) -> Any:
        """Plain data, fit for JSON. It changes nothing."""
        observation = Agents(agents=[*map(self._observe_agent, self.choosing)])
        if self._feature_names:
            observation["feature_names"] = [*self._feature_names]
        if self.spec.entities:
            observation["entity_feature_names"] = [*self.spec.entity_features]
        if self.spec.continuous:
            observation["continuous"] = True
        return observation

    def hear(self, action: Any) -> None:
        """Take an action, or None for a pass. Raises InputError, and changes nothing, if it cannot be taken."""
        if action is not None:
            waiting, chosen = {int(self.rows.agent[row]): row for row in self.choosing}, self.chosen.copy()
            for choice in action.actions:
                if (row := waiting.pop(choice.agent, None)) is None:
                    raise InputError(f"actions: agent {choice.agent!s:.20} has no choice to make, or is named twice")
                chosen[row] = self._hear_action(row, choice)
            if waiting:
                raise InputError(f"actions: agent {min(waiting)} has a choice to make, but was given no action")
            self.chosen = chosen
        self.asks = False

    def word(self, actions: np.ndarray) -> Message | None:
        """What a client would say now to do as a policy does, given the policy's actions for the rows."""
        agents = self.rows.agent.tolist()
        choices = [Choice(agent=agents[row], action=self._word_action(row, actions[row])) for row in self.choosing]
        return Choices(actions=choices)

    def reward(self) -> float:
        """Earned since the last call."""
        earned, self._earned = self._earned, 0.0
        return earned

    def state(self) -> dict[str, Any]:
        """All that is worth knowing about the scene, hidden or not."""
        return dict(self.observe())

    def verdict(self, metrics: dict[str, float]) -> dict[str, Any]:
        """What a grade says beside the metrics: `components` of the score, and `passed` where there is a mark."""
        return {}

    def http_fields(self, observation: Any, first: bool) -> dict[str, Any]:
        """Further fields of an HTTP reply, for clients that look for them. `first` is true after a reset."""
        return {}

    @classmethod
    def rules_under(cls, options: Any) -> str:
        """What a server says of itself."""
        return cls.rules

    @classmethod
    def describe(cls, observation: Any) -> str:
        """The observation as text."""
        lines = [_describe_agent(agent, observation) for agent in observation["agents"]]
        if observation.get("continuous"):
            lines.append(
                "In place of one name, give each agent a number from -1 to 1 for each of its allowed names: "
                '"action": {"NAME": NUMBER, ...}'
            )
        return "\n".join(lines)

    @classmethod
    def messages(cls, observation: Any) -> list[dict[str, str]]:
        """The chat that asks a language model for an action."""
        return [{"role": "system", "content": cls.rules}, {"role": "user", "content": cls.describe(observation)}]

    @classmethod
    def read(cls, data: Any) -> Any:
        """An action from JSON data. OpenEnv gives every action a field `metadata`, which has no effect."""
        if isinstance(data, dict):
            data = {key: value for key, value in data.items() if key != "metadata"}
        return None if data == PASS else cls.action.read(data)

    @classmethod
    def parse(cls, reply: str) -> Any:
        """An action from a language model's reply."""
        return cls.read(find_object(reply))

    def _allowed(self, row: int) -> dict[str, int]:
        return {self.spec.actions[index]: index for index in self.rows.mask[row].nonzero()[0].tolist()}

    def _observe_agent(self, row: int) -> Agent:
        rows, group = self.rows, self.spec.groups[self.rows.group[row]]
        features = _rounded(rows.observation[row])
        agent = Agent(agent=int(rows.agent[row]), group=group, features=features, allowed=[*self._allowed(row)])
        if self.spec.entities:
            agent["entities"] = _rounded(rows.entities[row][rows.entity_mask[row]])
        if self.spec.image:
            agent["image"] = rows.image[row].tolist()
        return agent

    def _hear_action(self, row: int, choice: Choice) -> Any:
        allowed, action, place = self._allowed(row), choice.action, f"actions: agent {choice.agent}"
        if not self.spec.continuous:
            if isinstance(action, dict) or action not in allowed:
                raise InputError(f"{place} may not {action!r:.40}; allowed: {', '.join(allowed)}")
            return allowed[action]
        if isinstance(action, str) or action.keys() != allowed.keys() or max(map(abs, action.values())) > 1:
            raise InputError(f"{place} needs an object with a number from -1 to 1 for each of: {', '.join(allowed)}")
        return [action.get(name, 0.0) for name in self.spec.actions]

    def _word_action(self, row: int, action: Any) -> str | dict[str, float]:
        if self.spec.continuous:
            return {name: float(action[index].clip(-1, 1)) for name, index in self._allowed(row).items()}
        return self.spec.actions[action]


def _rounded(values: np.ndarray) -> list[Any]:
    return values.astype(float).round(4).tolist()


def _feature_names(spec: Spec) -> list[str]:
    """Of a whole observation, or none if the `Spec` has none. A value without a name goes by its index."""
    if not (spec.features or spec.action_feature_names):
        return []
    own = spec.action_feature_names or range(spec.action_features)
    common = spec.features or map(str, range(spec.common_size))
    return [*common, *(f"{action}.{name}" for action in spec.actions for name in own)]


def _describe_agent(agent: Agent, observation: Agents) -> str:
    def values(numbers: list[float], names: list[str] | None) -> str:
        labels = [f"{name}=" for name in names] if names else [""] * len(numbers)
        return " ".join(f"{label}{number:.2g}" for label, number in zip(labels, numbers, strict=True))

    parts = [f"{agent['group']} {agent['agent']}: allowed {', '.join(agent['allowed'])}"]
    if agent["features"]:
        parts.append(f"sees {values(agent['features'], observation.get('feature_names'))}")
    parts += [f"entity {values(each, observation.get('entity_feature_names'))}" for each in agent.get("entities", ())]
    if image := agent.get("image"):
        stride = math.ceil(max(len(image), len(image[0])) / PIXELS_IN_TEXT)
        pixels = json.dumps([line[::stride] for line in image[::stride]], separators=(",", ":"))
        parts.append(f"image{f', one pixel in {stride} each way' if stride > 1 else ''}: {pixels}")
    return "; ".join(parts)


def find_object(reply: str) -> dict[str, Any]:
    """The first JSON object after a model's thinking. Prose and code fences may surround it."""
    if len(reply) > MAX_REPLY:
        raise InputError(f"the reply is longer than {MAX_REPLY:,} characters")
    answer = THINKING_ENDS.split(reply)[-1]
    if THINKING_STARTS.search(answer):
        raise InputError("the reply ends before its thinking does")
    if "{" not in answer and (start := THINKING_STARTS.search(reply)):
        answer = reply[: start.start()]  # The reasons may follow the answer.
    _, opening, rest = answer.partition("{")
    with contextlib.suppress(ValueError, RecursionError):
        if opening:
            return json.JSONDecoder().raw_decode(opening + rest)[0]
    raise InputError("the reply is not valid JSON" if opening else "the reply holds no JSON object")


def as_data(action: Message | None) -> dict[str, Any]:
    """An action as a client sends it."""
    return PASS if action is None else action.model_dump(exclude_unset=True)


def dialect_of(domain: Domain) -> type[Dialect]:
    return pkgutil.resolve_name(domain.dialect) if domain.dialect else Dialect


class Game:
    """One episode on the domain's referee. An `advisor` is a policy that follows along, and can be asked what to do.

    The advisor may have a memory, so it is shown each row once and in order, whoever chose the actions.
    """

    def __init__(
        self, domain: Domain, options: Settings, scenario: Any, advisor: PolicyFactory | None = None, seed: int = 0
    ) -> None:
        self.simulator = domain.referee(scenario, options)
        self._advisor = advisor(self.simulator, seed) if advisor else None
        self.steps, self.total_reward = 0, 0.0
        self.metrics: dict[str, float] = {}
        """Empty until the episode is over."""
        rows = self.simulator.reset()
        self.dialect = dialect_of(domain)(domain, options, self.simulator)
        self._run(rows)

    @property
    def done(self) -> bool:
        return bool(self.metrics)

    def observe(self) -> Any:
        return self.dialect.observe()

    def step(self, action: Message | None) -> float:
        """Returns the reward. Raises InputError, and changes nothing, if the action cannot be taken."""
        if self.done:
            raise InputError("the episode is over; reset to start another")
        self.dialect.hear(action)
        if not self.dialect.asks:
            try:
                self._run(self.simulator.step(self.dialect.chosen))
            except (InputError, RunError) as error:
                raise EpisodeLost(str(error)) from error
        reward = self.dialect.reward()
        self.steps += 1
        self.total_reward += reward
        return reward

    def advice(self) -> Message | None:
        if self.done or self._advisor is None:
            raise InputError("no advice: the episode is over" if self.done else "no advice: the game has no advisor")
        return self.dialect.word(self._advised)

    def grade(self) -> dict[str, Any]:
        """Passes any turns that are left. The advisor leaves first, since some steer the simulator by themselves."""
        self._advisor = None
        while not self.done:
            self.step(None)
        return {"score": self.metrics["score"], **self.dialect.verdict(self.metrics), "metrics": self.metrics}

    def _run(self, rows: Rows) -> None:
        while True:
            self.dialect.see(rows)
            if self._advisor:
                self._advised = self._advisor(rows)
            if rows.episodes:
                self.metrics = {name: float(value) for name, value in rows.episodes[0].metrics.items()}
                return
            if self.dialect.asks:
                return
            rows = self.simulator.step(self.dialect.chosen)
