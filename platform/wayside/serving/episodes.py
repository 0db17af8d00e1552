"""The episodes that a server holds, by handle and within its limits."""

import asyncio
import contextlib
import secrets
import time
from collections import OrderedDict
from collections.abc import Hashable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from wayside.replays.live import LiveView
from wayside.serving.limits import Limits
from wayside.serving.memory import bytes_held, reachable
from wayside.serving.messages import Refusal, Reset
from wayside.serving.tasks import Tasks
from wayside_envs.dialect import EpisodeLost, Game

DRAWN_SEEDS = 2**29
"""Validation and training take their seeds from here up."""
MOST_WITHOUT_GAME = 50_000
"""Handles that are remembered with no simulator behind them. Each takes under a kilobyte."""
FIRST_REMEASURING = 128
"""An episode may grow, so it is measured again after this many steps, and whenever they have doubled."""


@dataclass(eq=False)
class Episode:
    task: str
    seed: int
    handle: str = field(default_factory=lambda: secrets.token_urlsafe(16))
    loaded: Game | None = None
    """None if it made room before its first step. Its task and seed then give the same game again."""
    size: int = 0
    """In bytes, as last measured."""
    view: LiveView | None = None
    caller: Hashable = None
    """Who reset it, if that request had neither a handle nor a cookie."""
    by_cookie: bool = False
    """The latest request for it gave only a cookie, which the client's next reset replaces."""
    spare: bool = False
    """It was left behind or graded, and not stepped since. A full server may drop it."""
    dropped: bool = False
    used: float = field(default_factory=time.monotonic)
    loading: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def game(self) -> Game:
        """After `Episodes.load`, until the next `await`."""
        assert self.loaded
        return self.loaded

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

    def __init__(self, tasks: Tasks, limits: Limits) -> None:
        self.tasks, self.limits = tasks, limits
        self.bytes_held = 0
        self._held: OrderedDict[str, Episode] = OrderedDict()
        """The longest unused first."""
        self._loaded: dict[Episode, None] = {}
        """The oldest first."""
        self._shared = reachable(tasks)
        self._threads = ThreadPoolExecutor(4, "reset")

    async def start(self, request: Reset, handle: str | None = None, replacing: Episode | None = None) -> Episode:
        """`replacing` is closed only if the new episode starts."""
        seed = secrets.randbelow(DRAWN_SEEDS) if request.seed is None else request.seed
        episode = Episode(self.tasks.find(request.task_name), seed)
        game, size = await self._build(episode)
        self.expire()
        namesake = self.peek(handle)
        if namesake and not namesake.dropped:
            raise Refusal(409, f"episode_id: {handle!r} is in use; choose another, or POST it to /close first")
        self._make_room(size, replacing)
        self.close(replacing)
        self.close(namesake)
        episode.handle = handle or episode.handle
        self._add(episode)
        self._attach(episode, game, size)
        return episode

    def copy(self, untouched: Episode) -> Episode:
        """The same start under a new handle. The copy takes over the game, which the original may never need."""
        episode, game, size = Episode(untouched.task, untouched.seed), untouched.loaded, untouched.size
        self._detach(untouched)
        if game:
            self._attach(episode, game, size)
        self._add(episode)
        return episode

    async def load(self, episode: Episode) -> Episode:
        """Gives it its game again, if it has none."""
        async with episode.loading:
            if self._check(episode).loaded is None:
                game, size = await self._build(episode)
                self._make_room(size, self._check(episode))
                self._attach(episode, game, size)
        return episode

    def new_game(self, task: str, seed: int) -> Game:
        """Any thread may call this one."""
        return Game(self.tasks.domain, self.tasks.options, self.tasks.draw(task, seed))

    def step(self, episode: Episode, action: Any) -> float:
        """Takes the action as JSON data, and returns the reward."""
        game = episode.game
        try:
            reward = game.step(game.dialect.read(action))
        except EpisodeLost:
            self.close(episode)
            raise
        episode.spare = False
        if game.steps >= FIRST_REMEASURING and game.steps.bit_count() == 1:
            self._remeasure(episode)
        return reward

    def snapshot(self, episode: Episode, known: str) -> dict[str, Any]:
        """For the live view."""
        if episode.view is None:
            episode.view = LiveView(self.tasks.domain, episode.game.simulator)
            self._remeasure(episode)
        return episode.view.snapshot(known)

    def peek(self, handle: str | None) -> Episode | None:
        return self._held.get(handle or "")

    def get(self, handle: str) -> Episode:
        """Counts as a use."""
        if handle not in self._held and handle in self.tasks.sources:
            raise Refusal(404, f"no such episode; {handle!r} is a task, so give the episode_id that /reset gave")
        episode = self._check(self.peek(handle))
        episode.used = time.monotonic()
        self._held.move_to_end(handle)
        return episode

    def holds(self, episode: Episode) -> bool:
        return self.peek(episode.handle) is episode and time.monotonic() - episode.used <= self.limits.idle_seconds

    def close(self, episode: Episode | None) -> None:
        if episode and self.peek(episode.handle) is episode:
            del self._held[episode.handle]
            self._detach(episode)

    def expire(self) -> None:
        while self._held and not self.holds(oldest := next(iter(self._held.values()))):
            self.close(oldest)

    def _check(self, episode: Episode | None) -> Episode:
        if episode is None or not self.holds(episode):
            cause = f"it may have been closed, dropped, or idle for over {self.limits.idle_seconds:g} seconds"
            raise Refusal(404, f"no such episode; {cause}; reset to start another")
        if episode.dropped:
            cause = "it was over, graded or left behind, and the server was full"
            raise Refusal(404, f"this episode was dropped to make room: {cause}; reset to start another")
        return episode

    async def _build(self, episode: Episode) -> tuple[Game, int]:
        def build() -> tuple[Game, int]:
            game = self.new_game(episode.task, episode.seed)
            return game, bytes_held(game, self._shared)

        return await asyncio.get_running_loop().run_in_executor(self._threads, build)

    def _add(self, episode: Episode) -> None:
        episode.used = time.monotonic()
        self._held[episode.handle] = episode
        while len(self._held) - len(self._loaded) > MOST_WITHOUT_GAME:
            self.close(next(each for each in self._held.values() if each.loaded is None))

    def _attach(self, episode: Episode, game: Game, size: int) -> None:
        episode.loaded, episode.size, self._loaded[episode] = game, size, None
        self.bytes_held += size

    def _detach(self, episode: Episode) -> None:
        self._loaded.pop(episode, None)
        self.bytes_held -= episode.size
        episode.loaded, episode.view, episode.size = None, None, 0

    def _remeasure(self, episode: Episode) -> None:
        size = bytes_held((episode.game, episode.view), self._shared)
        with contextlib.suppress(Refusal):  # A running episode goes on, and the next reset finds the server full.
            self._make_room(size, episode)
        self.bytes_held += size - episode.size
        episode.size = size

    def _make_room(self, size: int, replaced: Episode | None) -> None:
        """For `size` bytes in place of `replaced`. Untouched episodes give way first, and running ones never."""
        limit, leaving = self.limits.memory_gb * 1e9, []
        if size > limit:
            raise Refusal(429, f"the episode needs {size / 1e9:.3g} GB, and the server may use {limit / 1e9:g} GB")
        memory = self.bytes_held + size - (replaced.size if replaced else 0)
        count = len(self._loaded) + (replaced not in self._loaded)
        untouched = (each for each in self._loaded if not each.game.steps)
        finished = (each for each in self._loaded if each.game.steps and (each.game.done or each.spare))
        candidates = (each for each in chain(untouched, finished) if each is not replaced)
        while memory > limit or count > self.limits.episodes:
            if (episode := next(candidates, None)) is None:
                full = f"{limit / 1e9:g} GB" if memory > limit else f"{self.limits.episodes} places"
                raise Refusal(429, f"running episodes take the server's {full}; finish one, or POST it to /close")
            leaving.append(episode)
            memory, count = memory - episode.size, count - 1
        for episode in leaving:
            episode.dropped = episode.game.steps > 0
            self._detach(episode)
