"""The episodes that a server holds: whose each is, how many there may be, and for how long."""

import asyncio
import secrets
import time
from collections.abc import Hashable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from wayside.serving.messages import Refusal, Reset
from wayside.serving.tasks import Tasks
from wayside_envs.dialect import EpisodeLost, Game


@dataclass(eq=False)
class Episode:
    handle: str
    task: str
    seed: int
    game: Game
    caller: Hashable
    """The HTTP client that started it, as far as one can tell. None for a socket, which keeps its handle to itself."""
    plain: bool = False
    """The latest request for it gave no handle, so the same client's next reset leaves it behind."""
    spare: bool = False
    """It was left behind or graded, and not stepped since. A full server may drop it."""
    used: float = field(default_factory=time.monotonic)
    view: Any = None

    def reply(self, reward: float | None) -> dict[str, Any]:
        game = self.game
        reply = {"observation": game.observe(), "reward": reward, "done": game.done}
        return reply | {"metadata": game.metrics} if game.done else reply

    def state(self) -> dict[str, Any]:
        game = self.game
        own = {"episode_id": self.handle, "step_count": game.steps, "task": self.task, "seed": self.seed}
        progress = {"done": game.done, "total_reward": game.total_reward, "metrics": game.metrics}
        return game.dialect.state() | own | progress


class Episodes:
    """Only the event loop's thread may call it."""

    def __init__(self, tasks: Tasks, most: int, idle_seconds: float) -> None:
        self.tasks, self.most, self.idle_seconds = tasks, most, idle_seconds
        self._held: dict[str, Episode] = {}
        """The oldest first."""
        self._implied: dict[Hashable, Episode] = {}
        """Each caller's latest, as long as nobody has used its handle."""
        self._starting: set[str] = set()
        self._threads = ThreadPoolExecutor(4, "reset")

    async def start(self, request: Reset, caller: Hashable = None, replacing: Episode | None = None) -> Episode:
        """Builds the episode in another thread. `replacing` is closed only if that succeeds."""
        task, seed = self.tasks.find(request.task_name), request.seed or 0
        self.expire()
        handle = (request.episode_id if caller else None) or secrets.token_urlsafe(16)
        if handle in self._held or handle in self._starting:
            raise Refusal(409, f"episode_id: {handle!r} is in use; choose another, or POST it to /close first")
        if not (replacing and replacing.handle in self._held):
            self._make_room()
        self._starting.add(handle)
        try:
            game = await asyncio.get_running_loop().run_in_executor(self._threads, self.new_game, task, seed)
        finally:
            self._starting.remove(handle)
        self.close(replacing)
        self._held[handle] = episode = Episode(handle, task, seed, game, caller)
        self._implied.pop(caller, None)
        if caller and request.episode_id is None:
            self._implied[caller] = episode
        return episode

    def new_game(self, task: str, seed: int) -> Game:
        """Any thread may call this one."""
        return Game(self.tasks.domain, self.tasks.options, self.tasks.draw(task, seed))

    def step(self, episode: Episode, action: Any) -> float:
        """Takes the action as JSON data, and returns the reward."""
        try:
            reward = episode.game.step(episode.game.dialect.read(action))
        except EpisodeLost:
            self.close(episode)
            raise
        episode.spare = False
        return reward

    def peek(self, handle: str | None) -> Episode | None:
        return self._held.get(handle or "")

    def get(self, handle: str) -> Episode:
        """Counts as a use."""
        episode, now = self._held.get(handle), time.monotonic()
        if episode is None and handle in self.tasks.sources:
            raise Refusal(404, f"no such episode; {handle!r} is a task, so give the episode_id that /reset gave")
        if episode is None or now - episode.used > self.idle_seconds:
            cause = f"it may have been closed, or idle for over {self.idle_seconds:g} seconds; reset to start another"
            raise Refusal(404, f"no such episode; {cause}")
        episode.used = now
        return episode

    def claim(self, episode: Episode) -> None:
        """From now on only its handle reaches it."""
        if self._implied.get(episode.caller) is episode:
            del self._implied[episode.caller]

    def implied(self, caller: Hashable) -> str | None:
        """The handle that a caller means who gives none."""
        episode = self._implied.get(caller)
        return episode.handle if episode else None

    def newest(self) -> Episode | None:
        return next(reversed(self._held.values()), None)

    def close(self, episode: Episode | None) -> None:
        if episode:
            self._held.pop(episode.handle, None)
            self.claim(episode)

    def expire(self) -> None:
        limit = time.monotonic() - self.idle_seconds
        for episode in [each for each in self._held.values() if each.used < limit]:
            self.close(episode)

    def _make_room(self) -> None:
        if len(self._held) + len(self._starting) < self.most:
            return
        spare = [each for each in self._held.values() if each.caller and (each.game.done or each.spare)]
        if not spare:
            raise Refusal(429, f"the server holds its most of {self.most} episodes; finish one, or POST it to /close")
        self.close(min(spare, key=lambda each: each.used))
