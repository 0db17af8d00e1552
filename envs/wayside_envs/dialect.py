"""An episode in JSON, for servers, and in text, for language models."""

import contextlib
import json
import pkgutil
import re
from typing import Any, ClassVar, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError
from typing_extensions import TypedDict

from wayside_envs.contract import CHOOSING, Domain, PolicyFactory, Rows, Settings, Simulator
from wayside_envs.errors import InputError, RunError

PASS = {"pass": True}
"""The action, in every dialect, that lets a turn go by. In Python it is None."""
MAX_REPLY = 100_000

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
    action: str
    """One of the agent's `allowed`."""


class Choices(Message):
    actions: list[Choice]
    """One for each agent in the observation."""


class Agent(TypedDict):
    agent: int
    group: str
    features: list[float]
    allowed: list[str]


class Agents(TypedDict):
    """The agents that have a choice to make now."""

    agents: list[Agent]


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
        self._earned = 0.0

    def see(self, rows: Rows) -> None:
        self.rows, self.choosing = rows, (rows.status == CHOOSING).nonzero()[0].tolist()
        self.chosen = rows.mask.argmax(axis=1)
        """An action for each row: the first allowed one, until `hear` knows better."""
        self.asks = bool(self.choosing)
        self._earned += sum(rows.reward.tolist())

    def observe(self) -> Any:
        """Plain data, fit for JSON. It changes nothing."""
        rows, spec = self.rows, self.spec
        agents = [
            Agent(
                agent=int(rows.agent[row]),
                group=spec.groups[rows.group[row]],
                features=rows.observation[row].astype(float).round(4).tolist(),
                allowed=[spec.actions[index] for index in rows.mask[row].nonzero()[0]],
            )
            for row in self.choosing
        ]
        return Agents(agents=agents)

    def hear(self, action: Any) -> None:
        """Take an action, or None for a pass. Raises InputError, and changes nothing, if it cannot be taken."""
        if action is not None:
            waiting, chosen = {int(self.rows.agent[row]): row for row in self.choosing}, self.chosen.copy()
            for choice in action.actions:
                if (row := waiting.pop(choice.agent, None)) is None:
                    raise InputError(f"actions: agent {choice.agent!s:.20} has no choice to make, or is named twice")
                allowed = {self.spec.actions[index]: index for index in self.rows.mask[row].nonzero()[0]}
                if choice.action not in allowed:
                    cause = f"may not {choice.action!r:.40}; allowed: {', '.join(allowed)}"
                    raise InputError(f"actions: agent {choice.agent} {cause}")
                chosen[row] = allowed[choice.action]
            if waiting:
                raise InputError(f"actions: agent {min(waiting)} has a choice to make, but was given no action")
            self.chosen = chosen
        self.asks = False

    def word(self, actions: np.ndarray) -> Message | None:
        """What a client would say now to do as a policy does, given the policy's actions for the rows."""
        agents, names = self.rows.agent.tolist(), self.spec.actions
        return Choices(actions=[Choice(agent=agents[row], action=names[actions[row]]) for row in self.choosing])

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
    def describe(cls, observation: Any) -> str:
        """The observation as text."""
        return "\n".join(
            f"{each['group']} {each['agent']}: allowed {', '.join(each['allowed'])}; "
            f"sees {' '.join(f'{value:.2g}' for value in each['features'])}"
            for each in observation["agents"]
        )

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


def find_object(reply: str) -> dict[str, Any]:
    """The first JSON object after a model's thinking. Prose and code fences may surround it."""
    if len(reply) > MAX_REPLY:
        raise InputError(f"the reply is longer than {MAX_REPLY:,} characters")
    answer = re.split(r"</think(?:ing)?>", reply)[-1]
    if re.search(r"<think(?:ing)?>", answer):
        raise InputError("the reply ends before its thinking does")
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
    """One episode on the domain's referee. An `advisor` is a policy that follows along, and can be asked what to do."""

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
        return self.dialect.word(self._advised)

    def grade(self) -> dict[str, Any]:
        """Passes any turns that are left."""
        self._advisor = None
        while not self.done:
            self.step(None)
        return {"score": self.metrics["score"], **self.dialect.verdict(self.metrics), "metrics": self.metrics}

    def _run(self, rows: Rows) -> None:
        while True:
            self.dialect.see(rows)
            if rows.episodes:
                self.metrics = {name: float(value) for name, value in rows.episodes[0].metrics.items()}
                return
            if self._advisor:
                self._advised = self._advisor(rows)
            if self.dialect.asks:
                return
            rows = self.simulator.step(self.dialect.chosen)
