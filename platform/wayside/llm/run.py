"""Playing one episode, and writing its [START], [STEP] and [END] lines."""

import contextlib
import json
import os
import sys
from argparse import Namespace
from typing import Any

from wayside.cli.terminal import printable
from wayside.llm.model import Model, Turn
from wayside.llm.remote import RemoteGame
from wayside.player import is_language_model, load_player
from wayside.serving.tasks import Tasks, open_tasks
from wayside_envs.dialect import Dialect, EpisodeLost, Game, as_data, dialect_of
from wayside_envs.errors import InputError
from wayside_envs.registry import domain_of


def run(arguments: Namespace) -> None:
    scenarios, seed, model, advisor = [arguments.scenario], arguments.seed, None, None
    if arguments.policy is None or is_language_model(arguments.policy, domain_of(arguments.policy)):
        if arguments.url and arguments.option:
            raise InputError("--option: a model plays under the server's options, so give them to wayside serve")
        model = Model()
        tasks = open_tasks(scenarios, arguments.domain, arguments.option)
    else:
        domain, options, advisor = load_player(arguments.policy, arguments.domain, arguments.option)
        tasks = Tasks(domain, options, scenarios)
    if len(tasks.sources) > 1:
        raise InputError(f"{arguments.scenario}: an agent plays one scenario, but this names {len(tasks.sources)}")
    domain, task, name = tasks.domain, tasks.find(None), model.name if model else arguments.policy
    with contextlib.ExitStack() as stack:
        game: Any = (
            None if model and arguments.url else Game(domain, tasks.options, tasks.draw(task, seed), advisor, seed)
        )
        if arguments.url:
            game = RemoteGame(arguments.url, domain, task, seed, twin=game)
            stack.callback(game.close)
        _say(f"[START] task={_word(task)} env={_word(domain.name)} model={_word(name)}")
        _play(game, dialect_of(domain), model, arguments.max_steps)


def _play(game: Game | RemoteGame, dialect: type[Dialect], model: Model | None, most_steps: int) -> None:
    rewards: list[str] = []
    unusable, success, score = 0, False, 0.0
    try:
        while not game.done and len(rewards) < most_steps:
            if model:
                turn = model.take_turn(dialect, game.observe(), game.step)
            else:
                turn = Turn(action := game.advice(), game.step(action))
            rewards.append(f"{turn.reward:z.2f}")
            unusable += turn.error is not None
            _say(
                f"[STEP] step={len(rewards)} action={json.dumps(as_data(turn.action))} reward={rewards[-1]} "
                f"done={json.dumps(game.done)} error={turn.error or 'null'}"
            )
        finished, grade = game.done, game.grade()
        score = grade["score"]
        success = finished and grade.get("passed", not unusable) and unusable < max(len(rewards), 1)
        if not finished:
            print(f"Stopped after {len(rewards)} steps; the turns that were left were passed.", file=sys.stderr)
        figures = [f"{name}={value:.6g}" for name, value in grade["metrics"].items() if value is not None]
        print(printable(" ".join(figures)), file=sys.stderr)
    except EpisodeLost as loss:
        raise InputError(str(loss)) from loss
    finally:
        if model:
            print(f"Unusable replies: {unusable} of {len(rewards)}.", file=sys.stderr)
        _say(f"[END] success={json.dumps(success)} steps={len(rewards)} score={score:z.2f} rewards={','.join(rewards)}")


def _say(line: str) -> None:
    try:
        print(printable(line), flush=True)
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)


def _word(name: str) -> str:
    return "_".join(name.split())
