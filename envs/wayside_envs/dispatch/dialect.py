"""A wait and what can be done about it, in words. The JSON is the default dialect's."""

import numpy as np

from wayside_envs.dialect import Agent, Agents, Dialect
from wayside_envs.dispatch.actions import ACTIONS
from wayside_envs.dispatch.observation import BRIEF, COMMON, FEATURES, LONG, OF_ACTION, expand


class DispatchDialect(Dialect):
    rules = (
        "You dispatch trains on a railway, so that their delays cost the least. A train that would have to wait for a "
        "rival is put to you, and every allowed action is safe. yield: keep to the plan. reroute, divert: take another "
        "way. push, push_and_mend, go_first, go_first_afresh: go before the rival. move_rival, yield_afresh: give the "
        "rival another way first. Each action's forecast is what it adds to the cost of all trains, in seconds of a "
        "usual train's delay; later waits can still be changed. "
        'Reply with JSON only: {"actions": [{"agent": NUMBER, "action": "NAME"}]}'
    )

    @classmethod
    def describe(cls, observation: Agents) -> str:
        return "\n".join(map(_describe_train, observation["agents"]))


def _describe_train(train: Agent) -> str:
    if len(train["allowed"]) == 1:
        return f"The first plan stands, and train {train['agent']} has nothing to choose yet. Allowed: {ACTIONS[0]}."
    values = np.array(train["features"])
    seen = dict(zip(FEATURES, values[:COMMON], strict=True))
    rival = "an opposing train" if seen["opposing"] else "another train"
    lines = [
        f"In {expand(seen['starts_in'], LONG):.0f} s, train {train['agent']} would wait "
        f"{expand(seen['wait'], BRIEF):.0f} s for {rival}. Allowed:"
    ]
    for name, own in zip(ACTIONS, expand(values[COMMON:], BRIEF).reshape(len(ACTIONS), -1), strict=True):
        if name in train["allowed"]:
            cost = dict(zip(OF_ACTION, own, strict=True))
            lines.append(
                f"{name}: {cost['total']:+.0f} in all (its own {cost['own']:+.0f}, the rival's {cost['rival']:+.0f}), "
                f"and {cost['hour']:+.0f} within the hour"
            )
    return "\n".join(lines)
