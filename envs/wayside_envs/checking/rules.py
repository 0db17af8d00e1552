"""The contract's rules in words, and the error that names one."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum

from wayside_envs.errors import InputError


class Rule(Enum):
    DECLARATIONS = "a domain's attributes have their documented types, and name only what exists"
    SETTINGS = "options and generator are Settings, options have defaults, and a setting that names a file is a Path"
    SPEC = "a Spec's sizes fit together and follow from the options alone"
    NAMES = "a Spec's names are distinct, and as many as the values that they name"
    SOURCES = "sources gives a list of named sources, and raises InputError or ValidationError for bad input"
    MAX_AGENTS = "a scenario has a name, and from 1 to max_agents agents"
    DRAW = "a source draws the same scenario for the same seed"
    PICKLING = "a source pickles with all its data"
    CHANCE = "a scenario holds all of its episode's chance, and playing does not change it"
    ISOLATION = "an episode does not depend on other scenes or earlier episodes"
    RESET = "reset starts a new scenario in every scene"
    PLAYING = "a simulator plays any allowed actions"
    CONTINUOUS = "a simulator is continuous if and only if its Spec is"
    SHAPES = "rows have the columns, shapes and types of Rows.blank"
    FINITE = "all values are finite"
    RANGES = "scene, agent, group and status are within their ranges, and elapsed is not negative"
    ORDER = "rows are ordered by scene"
    ROWS = "a call gives rows for every running scene and for no other, and an agent one row at most"
    GROUPS = "an agent keeps its group"
    SUMMARY = "the choosing agents of a scene share its summary"
    MASKS = "every row allows at least one action"
    REWARD_PARTS = "reward parts add up to the reward"
    LAST_ROW = "every agent gets exactly one last row"
    EPISODES = "a scene's Episode comes once, with its last rows and its scenario"
    ENDING = "every episode ends"
    METRICS = "metrics are finite numbers by name, with score, the penalties and the objectives among them"
    SCORE_RANGE = "a score lies within score_range"
    SUPPLY = "a scene asks for a scenario when it is empty: at reset, and in the call after any scene has ended"
    EMPTY = "a scene whose supply returns None stays empty"
    AGENT_STEPS = "agent_steps counts up"
    OWNERSHIP = "the returned arrays belong to the caller"
    REFUSAL = "step raises ValueError, and changes nothing, if an action is outside its mask"
    IGNORED = "the actions of agents that have ended, and the masked parts of a continuous action, are ignored"
    REFEREE = "the referee plays one episode of its scenario"
    LEARNING_OPTIONS = "learning options never change an evaluated score"
    BASELINES = "a baseline gives an allowed action for each row"
    TEACHING = "a baseline follows many scenes and changes none of them, unless it is among steering_baselines"


class ContractError(InputError):
    """A domain breaks the contract."""

    def __init__(self, rule: Rule, finding: str, place: str = "") -> None:
        super().__init__(rule, finding, place)
        self.rule, self.finding, self.place = rule, finding, place

    def __str__(self) -> str:
        return f"{self.place}: {self.finding}. The rule is that {self.rule.value}"


def require(holds: object, rule: Rule, finding: str) -> None:
    if not holds:
        raise ContractError(rule, finding)


@contextmanager
def at(place: str, rule: Rule) -> Iterator[None]:
    """Adds the place to a breach found inside. Any other error counts as a breach of this rule."""
    try:
        yield
    except ContractError as breach:
        places = ", ".join(filter(None, [place, breach.place]))
        raise ContractError(breach.rule, breach.finding, places) from breach.__cause__
    except Exception as error:
        raise ContractError(rule, " ".join(f"raised {type(error).__name__}: {error}".split()), place) from error
