"""The player as a view of an episode that is still running."""

import secrets
from typing import Any

from wayside.replays.recording import Recording, chart_json, viewer_of
from wayside.replays.replay_page import player_page
from wayside_envs.contract import Domain, Simulator


def live_page(title: str, url: str) -> str:
    """A page that keeps asking this relative address for a snapshot, with its own query string and `known`."""
    return player_page(title, "live", {"url": url}, live=True).decode()


class LiveView:
    """Of one episode, in scene 0 of a simulator that has been reset."""

    def __init__(self, domain: Domain, simulator: Simulator) -> None:
        self._viewer = viewer_of(domain)(simulator)
        self._chart = self._viewer.chart()
        self._key = secrets.token_hex(8)

    def snapshot(self, known: str = "") -> dict[str, Any]:
        """The present frame as JSON, and the map too unless the page has it: `known` is the last `key` that it got."""
        recording = Recording(self._chart)
        recording.add(self._viewer.time(), self._viewer.frame())
        chart = {} if known == self._key else {"chart": chart_json(self._chart)}
        return {"key": self._key, **chart, **recording.to_json()}
