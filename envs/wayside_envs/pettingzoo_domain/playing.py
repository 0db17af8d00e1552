"""PettingZoo's two ways of stepping, as generators that pause whenever agents have rows."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from pettingzoo import AECEnv, ParallelEnv

from wayside_envs.contract import CHOOSING, CUT_OFF, ENDED
from wayside_envs.errors import InputError
from wayside_envs.pettingzoo_domain.episode import Agent, Match
from wayside_envs.pettingzoo_domain.making import Env


class Chosen(dict):
    """The actions of the agents that were asked. An environment that looks up another's finds its latest one."""

    agents: dict[Any, Agent]

    def __missing__(self, name: Any) -> Any:
        return self.agents[name].action


def play(env: Env, match: Match) -> Iterator[bool]:
    """When it is resumed, the choosing agents have their actions. It stops with the episode."""
    return _in_parallel(env, match) if isinstance(env, ParallelEnv) else _in_turns(env, match)


def _in_parallel(env: ParallelEnv, match: Match) -> Iterator[bool]:
    agents, max_steps = match.agents, match.game.max_steps
    observations, infos = env.reset(seed=match.game.seed)
    playing = {name: agents[name] for name in env.agents}
    asked = [
        agent for name, agent in playing.items() if agent.tell(observations.get(name), 0, CHOOSING, infos.get(name))
    ]
    has_rows, listed = bool(asked), list(env.agents)
    while playing:
        if has_rows:
            yield True
        actions = {agent.name: agent.action for agent in asked}
        if len(asked) < len(agents):
            actions = Chosen(actions)
            actions.agents = agents
        observations, rewards, terminations, truncations, infos = env.step(actions)
        match.steps += 1
        out_of_time, gone = match.steps == max_steps, set()
        if env.agents != listed:
            gone, listed = playing.keys() - env.agents, list(env.agents)
            for name in listed:
                if not agents[name].ended:
                    playing[name] = agents[name]
                elif not (terminations.get(name, True) or truncations.get(name)):
                    raise InputError(f"{name} came back after its end; PettingZoo needs a new name for a new life")
        asked = []
        ended: list[Agent] = []
        for name, agent in playing.items():
            if terminations.get(name):
                status = ENDED
            elif out_of_time or truncations.get(name):
                status = CUT_OFF
            else:
                status = ENDED if name in gone else CHOOSING
            if agent.tell(observations.get(name), rewards.get(name, 0), status, infos.get(name)):
                (asked if status == CHOOSING else ended).append(agent)
        for agent in ended:
            del playing[agent.name]
        has_rows = bool(asked or ended)


def _in_turns(env: AECEnv, match: Match) -> Iterator[bool]:
    env.reset(seed=match.game.seed)
    earned: dict[Any, float] = defaultdict(float)
    turns: Counter[Any] = Counter()

    def tell(name: Any, out_of_time: bool = False) -> bool:
        cut_off = env.truncations[name] or out_of_time
        status = ENDED if env.terminations[name] else CUT_OFF if cut_off else CHOOSING
        return match.agents[name].tell(env.observe(name), earned.pop(name, 0.0), status, env.infos[name])

    while env.agents and turns[name := env.agent_selection] < match.game.max_steps:
        agent = match.agents[name]
        if agent.ended:
            raise InputError(f"{name} came back after its end; PettingZoo needs a new name for a new life")
        if tell(name) and not agent.ended:
            yield True
        turns[name] += not agent.ended
        env.step(None if agent.ended else agent.action)
        match.steps += not agent.ended
        for other, reward in env.rewards.items():
            earned[other] += reward
    for name in env.agents:
        tell(name, out_of_time=True)
