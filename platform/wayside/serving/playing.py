"""The HTTP routes that play, grade and watch an episode."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any

from fastapi import Body, FastAPI, Request, Response
from pydantic import SkipValidation, create_model

from wayside.serving.episodes import Episode, Episodes
from wayside.serving.grader import replay
from wayside.serving.messages import Addressed, Grade, Refusal, Reset, Step, encode
from wayside.serving.plain import Caller, PlainClients
from wayside_envs.dialect import dialect_of
from wayside_envs.errors import InputError

NOTHING_TO_WATCH = (
    "Waiting for a client that plays without a handle. To watch another, add ?episode_id= and its handle."
)


def answer(data: Any, status: int = 200) -> Response:
    return Response(encode(data), status, media_type="application/json")


def add_playing(app: FastAPI, episodes: Episodes) -> None:
    dialect: Any = dialect_of(episodes.tasks.domain)
    action: Any = Annotated[dialect.action, SkipValidation]  # For /docs. The dialect reads it, since it may be a pass.
    typed_step: Any = create_model("Step", __base__=Step, action=(action, ...))
    graders = ThreadPoolExecutor(2, "grader")
    plain = PlainClients(episodes)

    def find(request: Request, named: Addressed | None, stepping: bool = False) -> Episode:
        """By its handle, or else by the cookie, or else by the caller's history."""
        handle = named.handle if named else None
        given = request.cookies.get(_cookie(request)) if handle is None else handle
        if given is None:
            return plain.find(_caller(request), stepping)
        episode = episodes.get(given)
        episode.by_cookie = handle is None
        plain.add_naming(episode, has_cookie=_cookie(request) in request.cookies)
        return episode

    @app.post("/reset")
    async def reset(request: Request, body: Reset | None = None) -> Response:
        """Start an episode. The reply's `episode_id`, also given as `task_id`, is its handle."""
        cookie, body = request.cookies.get(_cookie(request)), body or Reset()
        if earlier := episodes.peek(cookie):
            earlier.spare |= earlier.by_cookie
            plain.add_naming(earlier, has_cookie=True)
        if is_plain := cookie is None and body.episode_id is None:
            plain.expect_reset(_caller(request))
        episode = await episodes.start(body, body.episode_id)
        if is_plain:
            plain.add_reset(_caller(request), episode)
        response = _reply(episode, None)
        response.set_cookie(_cookie(request), episode.handle, httponly=True, samesite="strict")
        return response

    @app.post("/step")
    async def step(request: Request, body: Annotated[typed_step, Body()]) -> Response:
        """Take one action. One that is refused leaves the episode as it was."""
        episode = await episodes.load(find(request, body, stepping=True))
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
        episode = await episodes.load(find(request, Addressed.read({"episode_id": episode_id, "task_id": task_id})))
        return answer(episode.state())

    @app.post("/grader")
    async def grader(request: Request, body: Grade) -> Response:
        """Replay a trajectory on a fresh copy of the episode, and give its score."""
        trajectory, run = body.trajectory, asyncio.get_running_loop().run_in_executor
        if body.task is None and body.seed is None:
            episode = find(request, body)
            if trajectory is None and (await episodes.load(episode)).game.done:
                return answer(replay(episode.game, []))
            task, seed = episode.task, episode.seed
            episode.spare |= trajectory is not None
        elif body.handle is not None:
            raise InputError("give a handle, or a task and a seed, but not both")
        elif body.seed is None:
            raise InputError("seed: is missing; give the one that /reset returned")
        else:
            task, seed = episodes.tasks.find(body.task), body.seed
        if trajectory is None:
            raise Refusal(409, "trajectory: is missing, and only an episode that is over is graded without one")
        return answer(await run(graders, lambda: replay(episodes.new_game(task, seed), trajectory)))

    @app.post("/close")
    async def close(request: Request, body: Addressed | None = None) -> Response:
        """End an episode now, and free its place."""
        episodes.close(find(request, body))
        return answer({"closed": True})

    @app.get("/web/frame", include_in_schema=False)
    async def frame(request: Request, episode_id: str | None = None, known: str = "") -> Response:
        """Watching does not keep an episode from expiring."""
        if episode_id is None:
            episode = episodes.peek(request.cookies.get(_cookie(request))) or plain.newest(_caller(request).address)
        else:
            episode = episodes.peek(episode_id)
        if episode is None:
            raise Refusal(404, NOTHING_TO_WATCH if episode_id is None else "No such episode.")
        return answer(episodes.snapshot(await episodes.load(episode), known))


def _reply(episode: Episode, reward: float | None) -> Response:
    reply = episode.reply(reward)
    names = {"episode_id": episode.handle, "task_id": episode.handle, "task": episode.task, "seed": episode.seed}
    further = episode.game.dialect.http_fields(reply["observation"], first=reward is None)
    return answer({**names, "step_count": episode.game.steps, **reply, "error": None, **further})


def _caller(request: Request) -> Caller:
    return Caller(request.client.host if request.client else None, hash(request.headers.get("user-agent")))


def _cookie(request: Request) -> str:
    """Cookies do not tell ports apart."""
    return f"wayside_{request.scope['server'][1]}"
