"""The HTTP routes that play and grade an episode."""

import asyncio
from collections.abc import Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any

from fastapi import Body, FastAPI, Request, Response
from pydantic import SkipValidation, create_model

from wayside.serving.episodes import Episode, Episodes
from wayside.serving.grader import replay
from wayside.serving.messages import Addressed, Grade, Refusal, Reset, Step, encode
from wayside_envs.dialect import dialect_of
from wayside_envs.errors import InputError

NO_HANDLE = (
    "this request names no episode, and none is kept for it; POST /reset first, or add the episode_id that it gave. "
    "An episode that was named, or reached by its handle or cookie, needs that from then on"
)


def answer(data: Any, status: int = 200) -> Response:
    return Response(encode(data), status, media_type="application/json")


def add_playing(app: FastAPI, episodes: Episodes) -> None:
    dialect: Any = dialect_of(episodes.tasks.domain)
    action: Any = Annotated[dialect.action, SkipValidation]  # For /docs. The dialect reads it, since it may be a pass.
    typed_step: Any = create_model("Step", __base__=Step, action=(action, ...))
    graders = ThreadPoolExecutor(2, "grader")

    def find(request: Request, named: Addressed | None) -> Episode:
        """By its handle, or else by the cookie, or else as the caller's latest."""
        handle = named.handle if named else None
        given = request.cookies.get(_cookie(request)) if handle is None else handle
        meant = episodes.implied(_caller(request)) if given is None else given
        if meant is None:
            raise Refusal(404, NO_HANDLE)
        episode = episodes.get(meant)
        episode.plain = handle is None
        if given is not None:
            episodes.claim(episode)
        return episode

    @app.post("/reset")
    async def reset(request: Request, body: Reset | None = None) -> Response:
        """Start an episode. The reply's `episode_id`, also given as `task_id`, is its handle."""
        cookie, caller = request.cookies.get(_cookie(request)), _caller(request)
        if earlier := episodes.peek(episodes.implied(caller) if cookie is None else cookie):
            earlier.spare |= earlier.plain
        episode = await episodes.start(body or Reset(), caller)
        if cookie is not None:
            episodes.claim(episode)
        response = _reply(episode, None)
        response.set_cookie(_cookie(request), episode.handle, httponly=True, samesite="strict")
        return response

    @app.post("/step")
    async def step(request: Request, body: Annotated[typed_step, Body()]) -> Response:
        """Take one action. One that is refused leaves the episode as it was."""
        episode = find(request, body)
        try:
            reward = episodes.step(episode, body.action)
        except InputError as error:
            # With the fields of any other step, so that a client's loop can go on.
            done = episode.game.done
            return answer(
                {"detail": str(error), "error": str(error), "reward": 0.0, "done": done}, 409 if done else 422
            )
        return _reply(episode, reward)

    @app.get("/state")
    async def state(request: Request, episode_id: str | None = None, task_id: str | None = None) -> Response:
        """The whole state of an episode, with what its observations hide."""
        return answer(find(request, Addressed.read({"episode_id": episode_id, "task_id": task_id})).state())

    @app.post("/grader")
    async def grader(request: Request, body: Grade) -> Response:
        """Replay a trajectory on a fresh copy of the episode, and give its score."""
        trajectory, run = body.trajectory, asyncio.get_running_loop().run_in_executor
        if body.task is None and body.seed is None:
            episode = find(request, body)
            if trajectory is None and episode.game.done:
                return answer(replay(episode.game, []))
            task, seed = episode.task, episode.seed
            episode.spare |= trajectory is not None
        elif body.handle is None:
            task, seed = episodes.tasks.find(body.task), body.seed or 0
        else:
            raise InputError("give a handle, or a task and a seed, but not both")
        if trajectory is None:
            raise Refusal(409, "trajectory: is missing, and only an episode that is over is graded without one")
        return answer(await run(graders, lambda: replay(episodes.new_game(task, seed), trajectory)))

    @app.post("/close")
    async def close(request: Request, body: Addressed | None = None) -> Response:
        """End an episode now, and free its place."""
        episodes.close(find(request, body))
        return answer({"closed": True})


def _reply(episode: Episode, reward: float | None) -> Response:
    reply = episode.reply(reward)
    names = {"episode_id": episode.handle, "task_id": episode.handle, "task": episode.task, "seed": episode.seed}
    further = episode.game.dialect.http_fields(reply["observation"], first=reward is None)
    return answer({**names, "step_count": episode.game.steps, **reply, "error": None, **further})


def _caller(request: Request) -> Hashable:
    return request.client and request.client.host, request.headers.get("user-agent")


def _cookie(request: Request) -> str:
    """Cookies do not tell ports apart."""
    return f"wayside_{request.scope['server'][1]}"
