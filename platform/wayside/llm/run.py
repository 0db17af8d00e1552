"""Playing one episode, and wording its [START], [STEP] and [END] lines."""

import contextlib
import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from wayside.llm.model import Model, Turn
from wayside.llm.remote import RemoteGame
from wayside.player import is_language_model, load_player
from wayside.policy.description import Acting
from wayside.serving.tasks import Tasks, open_tasks
from wayside_envs.dialect import Dialect, Game, as_data, dialect_of
from wayside_envs.errors import InputError
from wayside_envs.registry import domain_of

Listener = Callable[[str], object]


class Outcome(NamedTuple):
    success: bool
    score: float
    rewards: list[float]
    """One for each step."""
    unusable_replies: int
    metrics: dict[str, float]


def play_episode(
    scenario: str,
    policy: str | None = None,
    *,
    url: str | None = None,
    seed: int = 0,
    max_steps: int | None = None,
    assignments: Sequence[str] = (),
    domain_name: str | None = None,
    acting: Acting | None = None,
    on_line: Listener | None = None,
    on_note: Listener | None = None,
) -> Outcome:
    """Without a policy, the language model that the environment names plays. With a `url`, it plays on that server.

    `on_line` is given the [START], [STEP] and [END] lines as they come, and `on_note` all other messages.
    """
    say, note = on_line or _ignore, on_note or _ignore
    model, advisor = None, None
    if policy is None or is_language_model(policy, domain_of(policy)):
        if url and assignments:
            raise InputError("options: a model plays under the server's options, so give them to the server")
        model = Model(note)
        tasks = open_tasks([scenario], domain_name, assignments)
    else:
        domain, options, advisor = load_player(policy, domain_name, assignments, acting=acting)
        tasks = Tasks(domain, options, [scenario])
    if len(tasks.sources) > 1:
        raise InputError(f"{scenario}: an agent plays one scenario, but this names {len(tasks.sources)}")
    domain, task, name = tasks.domain, tasks.find(None), model.name if model else str(policy)
    with contextlib.ExitStack() as stack:
        game: Any = None if model and url else Game(domain, tasks.options, tasks.draw(task, seed), advisor, seed)
        if url:
            game = RemoteGame(url, domain, task, seed, twin=game)
            stack.callback(game.close)
            note(f"Watch at {game.live_view}")
        say(f"[START] task={_word(task)} env={_word(domain.name)} model={_word(name)}")
        return _play(game, dialect_of(domain), model, max_steps, say, note)


def _play(
    game: Game | RemoteGame,
    dialect: type[Dialect],
    model: Model | None,
    max_steps: int | None,
    say: Listener,
    note: Listener,
) -> Outcome:
    rewards: list[float] = []
    unusable, success, score = 0, False, 0.0
    try:
        while not game.done and (max_steps is None or len(rewards) < max_steps):
            if model:
                turn = model.take_turn(dialect, game.observe(), game.step)
            else:
                turn = Turn(action := game.advice(), game.step(action))
            rewards.append(turn.reward)
            unusable += turn.error is not None
            say(
                f"[STEP] step={len(rewards)} action={json.dumps(as_data(turn.action))} reward={turn.reward:z.2f} "
                f"done={json.dumps(game.done)} error={turn.error or 'null'}"
            )
        finished, grade = game.done, game.grade()
        score = grade["score"]
        success = finished and grade.get("passed", not unusable) and unusable < max(len(rewards), 1)
        if not finished:
            note(f"Stopped after {len(rewards)} steps; the turns that were left were passed.")
        note(" ".join(f"{name}={value:.6g}" for name, value in grade["metrics"].items() if value is not None))
        return Outcome(success, score, rewards, unusable, grade["metrics"])
    finally:
        if model:
            note(f"Unusable replies: {unusable} of {len(rewards)}.")
        listed = ",".join(f"{reward:z.2f}" for reward in rewards)
        say(f"[END] success={json.dumps(success)} steps={len(rewards)} score={score:z.2f} rewards={listed}")


def _ignore(text: str) -> None:
    pass


def _word(name: str) -> str:
    return "_".join(name.split())
