"""/ws: one episode at a time for each socket."""

from typing import Any

import pydantic_core
from starlette.websockets import WebSocket, WebSocketDisconnect

from wayside.serving.episodes import Episode, Episodes
from wayside.serving.messages import MAX_MESSAGE, Refusal, Reset, encode, report_loss
from wayside_envs.dialect import EpisodeLost
from wayside_envs.errors import InputError

CODES = {
    400: "INVALID_JSON",
    404: "SESSION_ERROR",
    405: "UNKNOWN_TYPE",
    429: "CAPACITY_REACHED",
    500: "EXECUTION_ERROR",
}
"""OpenEnv's error code for each status. Any other is a VALIDATION_ERROR."""


class Conversation:
    def __init__(self, episodes: Episodes) -> None:
        self._episodes = episodes
        self._handle: str | None = None
        self._label: str | None = None
        """The client's name for the episode. It opens nothing."""

    async def hold(self, socket: WebSocket) -> None:
        await socket.accept()
        try:
            while (frame := await socket.receive())["type"] == "websocket.receive":
                try:
                    answer = await self._answer(frame.get("text") or frame.get("bytes") or "")
                except InputError as error:
                    answer = _error(error)
                except EpisodeLost as loss:
                    answer = _error(report_loss(loss))
                if answer is None:
                    return await socket.close()
                await socket.send_text(encode(answer).decode())
        except WebSocketDisconnect:
            pass
        finally:
            self._episodes.close(self._episodes.peek(self._handle))

    async def _answer(self, text: str | bytes) -> dict[str, Any] | None:
        if len(text) > MAX_MESSAGE:
            raise InputError(f"the message is larger than {MAX_MESSAGE >> 20} MiB")
        try:
            message = pydantic_core.from_json(text)
        except ValueError as error:
            raise Refusal(400, f"not valid JSON: {error}") from None
        match message:
            case {"type": "step"}:
                episode = await self._episode()
                reward = self._episodes.step(episode, message.get("data"))
                return {"type": "observation", "data": episode.reply(reward)}
            case {"type": "reset"}:
                request = Reset.read(message.get("data", {}))
                episode = await self._episodes.start(request, replacing=self._episodes.peek(self._handle))
                self._handle, self._label = episode.handle, request.episode_id or episode.handle
                drawn = {"task": episode.task, "seed": episode.seed}
                return {"type": "observation", "data": {"metadata": drawn} | episode.reply(None)}
            case {"type": "state"}:
                state = (await self._episode()).state() if self._handle else {"step_count": 0}
                return {"type": "state", "data": state | {"episode_id": self._label}}
            case {"type": "close"}:
                return None
        raise Refusal(405, 'a message is an object whose "type" is reset, step, state or close')

    async def _episode(self) -> Episode:
        if self._handle is None:
            raise Refusal(404, "no episode is running; send a reset first")
        return await self._episodes.load(self._episodes.get(self._handle))


def _error(error: InputError) -> dict[str, Any]:
    code = CODES.get(getattr(error, "status", 422), "VALIDATION_ERROR")
    return {"type": "error", "data": {"message": str(error), "code": code}}
