"""The web application: what it says about itself, and how its parts are put together."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response, WebSocket
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi_offline import FastAPIOffline
from pydantic import BaseModel, ConfigDict, TypeAdapter

from wayside.replays.live import live_page
from wayside.serving.episodes import Episodes
from wayside.serving.guard import Guard
from wayside.serving.messages import Refusal, report_loss
from wayside.serving.playing import add_playing, answer
from wayside.serving.sockets import Conversation
from wayside_envs.dialect import EpisodeLost, dialect_of, explain
from wayside_envs.errors import InputError

SWEEP_SECONDS = 10


class State(BaseModel):
    """The domain adds fields of its own."""

    model_config = ConfigDict(extra="allow")
    episode_id: str | None
    step_count: int
    task: str
    seed: int
    done: bool
    total_reward: float
    metrics: dict[str, float]


def build_app(episodes: Episodes, token: str | None = None) -> FastAPI:
    @contextlib.asynccontextmanager
    async def sweeping(app: FastAPI) -> AsyncIterator[None]:
        async def sweep() -> None:
            while True:
                await asyncio.sleep(SWEEP_SECONDS)
                episodes.expire()

        sweeper = asyncio.create_task(sweep())
        yield
        sweeper.cancel()

    app = FastAPIOffline(
        title=f"Wayside {episodes.tasks.domain.name}",
        version=version("wayside"),
        redoc_url=None,
        lifespan=sweeping,
        swagger_ui_parameters={"validatorUrl": None},
        exception_handlers={InputError: _refuse, RequestValidationError: _refuse_body, EpisodeLost: _admit_loss},
    )
    app.add_middleware(Guard, token=token)
    add_playing(app, episodes)

    @app.websocket("/ws")
    async def socket(websocket: WebSocket) -> None:
        await Conversation(episodes).hold(websocket)

    _add_descriptions(app, episodes)
    _add_pages(app)
    return app


def _add_descriptions(app: FastAPI, episodes: Episodes) -> None:
    domain, names, limits = episodes.tasks.domain, [*episodes.tasks.sources], episodes.limits
    dialect = dialect_of(domain)
    kinds = {"action": dialect.action, "observation": dialect.observation, "state": State}
    schemas = {name: TypeAdapter(kind).json_schema() for name, kind in kinds.items()}

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "healthy"}

    @app.get("/metadata")
    async def metadata() -> dict[str, Any]:
        """The domain, its rules, the tasks on offer and the limits."""
        rules = dialect.rules_under(episodes.tasks.options)
        about = {"name": domain.name, "description": rules, "version": str(domain.version)}
        held = {"max_episodes": limits.episodes, "max_memory_gb": limits.memory_gb, "idle_seconds": limits.idle_seconds}
        return about | {"tasks": names} | held

    @app.get("/schema")
    async def schema() -> dict[str, Any]:
        """The JSON schemas of an action, an observation and the state."""
        return schemas

    @app.post("/mcp")
    async def mcp(call: dict[str, Any]) -> Response:
        """OpenEnv asks every server for a JSON-RPC answer here. This one offers no tools."""
        caller = call.get("id") if isinstance(call.get("id"), int | str) else None
        error = {"code": -32601 if "method" in call else -32600, "message": "no MCP tools here; use /ws or /step"}
        return Response(json.dumps({"jsonrpc": "2.0", "id": caller, "error": error}), media_type="application/json")


def _add_pages(app: FastAPI) -> None:
    @app.get("/web", response_class=HTMLResponse)
    async def web() -> Response:
        """Watch the episode that `?episode_id=` or the cookie names, or else the newest that is played without."""
        return HTMLResponse(live_page(app.title, "web/frame"))

    @app.get("/", include_in_schema=False)
    async def home() -> Response:
        return RedirectResponse("docs")

    @app.get("/favicon.ico", include_in_schema=False)
    async def icon() -> Response:
        return Response(status_code=204)


async def _refuse(request: Request, error: InputError) -> Response:
    return answer({"detail": str(error), "error": str(error)}, getattr(error, "status", 422))


async def _admit_loss(request: Request, loss: EpisodeLost) -> Response:
    return await _refuse(request, report_loss(loss))


async def _refuse_body(request: Request, failure: RequestValidationError) -> Response:
    problem = failure.errors()[0]
    if problem["type"] == "json_invalid":
        return await _refuse(request, Refusal(400, f"the body is not valid JSON: {problem['ctx']['error']}"))
    return await _refuse(request, InputError(explain(problem | {"loc": problem["loc"][1:] or ["the body"]})))
