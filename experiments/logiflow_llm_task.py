"""What a language model is asked, taught and paid for on LogiFlow. logiflow_llm.py does the training."""

import functools
import math
import random
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from typing import Any

from wayside.evaluate import summarize
from wayside.learning.seeds import TRAINING_SEEDS
from wayside.player import load_player
from wayside_envs.contract import PolicyFactory, Settings
from wayside_envs.dialect import Game, find_object
from wayside_envs.errors import InputError
from wayside_envs.logiflow.dialect import Action, LogiFlowDialect
from wayside_envs.logiflow.domain import LOGIFLOW
from wayside_envs.logiflow.published import Observation
from wayside_envs.logiflow.stepping import REWARD_SCALE
from wayside_envs.logiflow.tasks import ARCS, MAX_VOLUME, NODES, SUCCESSORS, TASKS, Scenario, TaskSource

Chat = list[dict[str, str]]
Player = Callable[[list[Chat]], list[str]]

STRAYING = 0.15
"""The share of random moves on the way to an example, so that the model also sees what follows a mistake."""
KEPT = 0.25
"""The share of steps that become examples, so that these come from many episodes."""
HORIZON = 12
"""The steps of a return. Freight needs 8 from a supplier until it leaves for retail."""


@functools.cache
def teacher() -> PolicyFactory:
    return load_player("logiflow/pretrained").factory


def examples(seed: int) -> Iterator[dict[str, Any]]:
    """Situations from the teacher's episodes: the chat and the teacher's reply."""
    rng = random.Random(seed)
    for episode in count():
        scenario = Scenario(list(TASKS)[episode % len(TASKS)], rng.choice(TRAINING_SEEDS))
        game = Game(LOGIFLOW, Settings(), scenario, teacher())
        while not game.done:
            action = _in_whole_units(game.advice())
            if rng.random() < KEPT:
                yield {
                    "prompt": LogiFlowDialect.messages(game.observe()),
                    "completion": [{"role": "assistant", "content": action.model_dump_json().replace(".0}", "}")}],
                }
            if rng.random() < STRAYING:
                source, dest = rng.choice(ARCS)
                action = Action(source_node=source, dest_node=dest)
            game.step(action)


def _in_whole_units(action: Action) -> Action:
    """Each digit is a token. The reasoning names the choice before the fields do."""
    volume = max(1, int(action.shipment_volume))
    return action.model_copy(update={"reasoning": f"{action.source_node}={volume}", "shipment_volume": float(volume)})


def restore(situation: dict[str, Any]) -> Game:
    game = Game(LOGIFLOW, Settings(), Scenario(situation["task"], situation["seed"]), teacher())
    for reply in situation["replies"]:
        game.step(action_of(reply))
    return game


def action_of(reply: str) -> Action | None:
    """None for an unusable reply, which the game then counts as an invalid move."""
    try:
        return LogiFlowDialect.parse(reply)
    except InputError:
        return None


def format_reward(reply: str, seen: Observation) -> float:
    """The source's five parts. It leaves open what a close volume is: here, within half of the order's."""
    try:
        data = find_object(reply)
    except InputError:
        return 0.0
    source, dest, volume = (data.get(key) for key in ("source_node", "dest_node", "shipment_volume"))
    is_node, order = type(source) is int and 0 <= source < NODES, seen["incoming_load"]
    return (
        0.20
        + 0.20 * (data.keys() >= Action.model_fields.keys())
        + 0.20 * (is_node and source == seen["pending_source_node"])
        + 0.25 * (is_node and type(dest) is int and dest in SUCCESSORS[source])
        + 0.15 * (type(volume) in (int, float) and order / 2 <= volume <= min(1.5 * order, MAX_VOLUME))
    )


def real_return(reply: str, game: Game) -> float:
    """The score gained by playing the reply and then following the teacher.

    It stops short of the episode's end, by which the teacher has made up for nearly any single move.
    """
    gained = 0.0
    for step in range(HORIZON):
        if not game.done:
            game.step(game.advice() if step else action_of(reply))
            gained += float(game.dialect.rows.reward[0]) / REWARD_SCALE
    return gained


def play(player: Player, seeds: Iterable[int]) -> list[dict[str, Any]]:
    """Plays each task with each seed, all in lockstep, so that a model answers a whole batch at a time."""
    scenarios = [TaskSource(task).draw(seed) for seed in seeds for task in TASKS]
    games = [Game(LOGIFLOW, Settings(), scenario) for scenario in scenarios]
    replies: dict[Game, list[str]] = {game: [] for game in games}
    while running := [game for game in games if not game.done]:
        answers = player([LogiFlowDialect.messages(game.observe()) for game in running])
        for game, reply in zip(running, answers, strict=True):
            replies[game].append(reply)
            game.step(action_of(reply))
    return [
        {**scenario._asdict(), "replies": replies[game], "metrics": game.metrics}
        for scenario, game in zip(scenarios, games, strict=True)
    ]


def situations(player: Player, size: int, seed: int) -> list[dict[str, Any]]:
    """Prompts from the player's own episodes, whose mistakes lead where the teacher never goes."""
    rng, steps = random.Random(f"situations {seed}"), sum(task.steps for task in TASKS.values())
    episodes = play(player, rng.sample(TRAINING_SEEDS, math.ceil(size / KEPT / steps)))
    found = [
        {"task": episode["task"], "seed": episode["seed"], "replies": episode["replies"][:step]}
        for episode in episodes
        for step in range(len(episode["replies"]))
    ]
    return [
        {"prompt": LogiFlowDialect.messages(restore(each).observe()), "situation": each}
        for each in rng.sample(found, size)
    ]


def evaluate(player: Player, seeds: Iterable[int]) -> dict[str, Any]:
    episodes = play(player, seeds)
    summary = summarize([episode["metrics"] for episode in episodes])
    replies = [reply for episode in episodes for reply in episode["replies"]]
    summary["usable_replies"] = sum(action_of(reply) is not None for reply in replies) / len(replies)
    summary["valid_moves"] = 1 - summary["invalid_moves"] * len(episodes) / len(replies)
    return {"episodes": episodes, "summary": summary}
