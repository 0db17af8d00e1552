"""Which episode a plain request means: one with neither a handle nor a cookie.

A reset does not show whether its client will send the handle. And "reset, step, reset, step" looks the same from one
script as from two clients, of which the second has yet to send its handle. So a plain request never reaches the episode
that a reset's handle names: it plays a copy of its start. No guess about who is asking can then harm a client who
names its episode, and the rules here serve only to give a plain client the episode that it means.
"""

from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from cachetools import LRUCache

from wayside.serving.episodes import Episode, Episodes
from wayside.serving.messages import Refusal

MOST_CALLERS = 10_000
HOW = 'send the "episode_id" that /reset gave with every request: in the body, or as ?episode_id= for a GET'
NO_HANDLE = f"this request names no episode, and none is kept for it; POST /reset first, or {HOW}"
AMBIGUOUS = (
    f"this request names no episode, and several from this address and user agent could be meant; {HOW}. "
    "Or POST /reset once more, and go on with that episode"
)


class Caller(NamedTuple):
    """All that tells plain clients apart."""

    address: str | None
    user_agent: int
    """Its hash, since it may be long."""


@dataclass
class _History:
    """Of one caller."""

    resets: OrderedDict[Episode, None] = field(default_factory=OrderedDict)
    """Those that have been neither copied nor named, the oldest first."""
    playing: Episode | None = None
    """The copy that its plain requests go to."""
    copied: Episode | None = None
    """What that is a copy of."""
    shared: bool = False
    """Since the copy was made, a client whose resets look like a plain one's has named its episode."""
    refused: bool = False
    """Its latest plain request was ambiguous, so its next reset starts afresh."""


class PlainClients:
    def __init__(self, episodes: Episodes) -> None:
        self._episodes = episodes
        self._histories: LRUCache[Hashable, _History] = LRUCache(MOST_CALLERS)
        self._newest: LRUCache[str | None, Episode] = LRUCache(MOST_CALLERS)

    def expect_reset(self, caller: Caller) -> None:
        """Before the reset, so that a full server can give it the room of the episode that it leaves behind."""
        if (history := self._histories.get(caller)) and history.playing and not history.shared:
            history.playing.spare = True

    def add_reset(self, caller: Caller, episode: Episode) -> None:
        """Of a client that may turn out to be plain."""
        history = self._histories.setdefault(caller, _History())
        if history.refused:
            _leave_behind(history.playing)
            history = self._histories[caller] = _History()
        while history.resets and not self._episodes.holds(next(iter(history.resets))):
            history.resets.popitem(last=False)
        history.resets[episode], episode.caller = None, caller

    def add_naming(self, episode: Episode, has_cookie: bool) -> None:
        """A request has given this episode's handle or cookie, so no plain request means it or its copy any more."""
        if history := self._histories.get(episode.caller):
            # With a cookie, the client's later resets cannot be taken for those of a plain one.
            history.shared |= episode in history.resets or not has_cookie
            history.resets.pop(episode, None)
            if history.playing and episode in (history.playing, history.copied):
                history.playing = None

    def find(self, caller: Caller, stepping: bool) -> Episode:
        history = self._histories.get(caller) or _History()
        history.resets = OrderedDict.fromkeys(filter(self._episodes.holds, history.resets))
        history.refused = len(history.resets) > 1 or bool(history.resets and self._may_mean_older(history, stepping))
        if history.refused:
            raise Refusal(409, AMBIGUOUS)
        if history.resets:
            _leave_behind(history.playing)
            history.copied, history.shared = history.resets.popitem()[0], False
            history.playing = self._newest[caller.address] = self._episodes.copy(history.copied)
            history.playing.caller = caller
        if history.playing is None:
            raise Refusal(404, NO_HANDLE)
        return self._episodes.get(history.playing.handle)

    def newest(self, address: str | None) -> Episode | None:
        """The latest episode that is played without a handle from this address."""
        episode = self._newest.get(address)
        history = self._histories.get(episode.caller) if episode else None
        return episode if episode and history and history.playing is episode and self._episodes.holds(episode) else None

    def _may_mean_older(self, history: _History, stepping: bool) -> bool:
        """Where other clients are at work, a new reset is no sign that the plain one has started over."""
        older = history.playing
        if not (history.shared and older and self._episodes.holds(older)):
            return False
        return not (stepping and older.loaded and older.loaded.done)


def _leave_behind(episode: Episode | None) -> None:
    if episode:
        episode.spare = True
