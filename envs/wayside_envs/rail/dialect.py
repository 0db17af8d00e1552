"""Rail's observations in words. Its JSON is the default dialect's."""

import numpy as np

from wayside_envs.dialect import Agent, Agents, Dialect
from wayside_envs.rail.direct.scene import ACTIONS
from wayside_envs.rail.observation import BRIEF, FEATURES, SHORT, unsquash
from wayside_envs.rail.simulator import Options

REPLY = 'Give each train an action. Reply with JSON only: {"actions": [{"agent": NUMBER, "action": "NAME"}, ...]}'
FLATLAND_RULES = (
    "You drive trains so that they serve their stops and arrive on time. Two that meet head on are stuck for good. "
    "move_left, move_forward, move_right: enter the map, or take that way on. stop_moving: halt, or go on waiting. "
    f"do_nothing: stay off the map, or carry on as before. {REPLY}"
)


class RailDialect(Dialect):
    rules = (
        "You dispatch trains so that they serve their stops and arrive on time. An interlocking prevents collisions. "
        "keep: stay off the map, or keep to the plan. go: enter, or be rid of a wait, and hold nobody up. "
        "push: the same, and hold others up. divert, divert_and_push: take the switch's other exit. "
        "skip_stop: leave out the next stop. An action's cost is the lateness in steps that it adds for all trains. "
    ) + REPLY

    @classmethod
    def rules_under(cls, options: Options) -> str:
        return FLATLAND_RULES if options.control == "flatland" else cls.rules

    @classmethod
    def describe(cls, observation: Agents) -> str:
        if _has_flatlands_actions(observation):
            return super().describe(observation)
        return "\n".join(map(_describe_train, observation["agents"]))

    @classmethod
    def messages(cls, observation: Agents) -> list[dict[str, str]]:
        system, user = super().messages(observation)
        return [system | {"content": FLATLAND_RULES} if _has_flatlands_actions(observation) else system, user]


def _has_flatlands_actions(observation: Agents) -> bool:
    return any(train["allowed"][0] in ACTIONS for train in observation["agents"])


def _describe_train(train: Agent) -> str:
    seen = dict(zip(FEATURES, np.array(train["features"]), strict=True))

    def steps(feature: str, half: float) -> str:
        return f"{unsquash(np.clip(seen[feature], -1.999, 1.999), half):.0f}"

    places = {"off_map": "off the map", "at_platform": "at a platform", "red": "at a red signal"}
    place = next((text for feature, text in places.items() if seen[feature]), "before a switch")
    actions = [name if name == "keep" else f"{name} (cost {steps(f'{name}.cost', BRIEF)})" for name in train["allowed"]]
    return (
        f"Train {train['agent']} is {place}, has waited {steps('waited', SHORT)} steps "
        f"and has {steps('slack', SHORT)} to spare. Allowed: {', '.join(actions)}."
    )
