"""The rules that span calls: which scene plays what, and who has had a last row."""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from wayside_envs.checking.rows import check_metrics
from wayside_envs.checking.rules import ContractError, Rule, at, require
from wayside_envs.contract import CHOOSING, ENDED, Episode, Rows

READ_AT_THE_END = ("agent", "group", "reward", "elapsed", "status", "reward_parts")
"""The columns that count in the last row of an agent that has ended."""


class Record:
    """One episode, as it was played."""

    def __init__(self, number: int, scenario: Any) -> None:
        self.number, self.scenario = number, scenario
        self.rng = np.random.default_rng(number)
        """For its actions, which thus do not depend on the scene that it is played in."""
        self.calls: list[dict[str, int]] = []
        """A checksum of each column."""
        self.metrics: dict[str, float] = {}
        self._ended = np.zeros(scenario.agent_count, np.bool_)
        self._groups = np.full(scenario.agent_count, -1)

    def add(self, rows: Rows, episodes: list[Episode], score_range: tuple[float, float]) -> None:
        agents, count = rows.agent, len(self._ended)
        require(len(agents), Rule.ROWS, "the scene is running, but has no row")
        _none_of(agents[(agents < 0) | (agents >= count)], Rule.RANGES, f"is not among the scenario's {count}")
        _none_of(agents[self._ended[agents]], Rule.LAST_ROW, "has a row after its last")
        _none_of(np.flatnonzero(np.bincount(agents) > 1), Rule.ROWS, "has more than one row")
        known = self._groups[agents]
        _none_of(agents[(known >= 0) & (known != rows.group)], Rule.GROUPS, "has changed its group")
        self._groups[agents], self._ended[agents] = rows.group, rows.status != CHOOSING
        self.calls.append(_checksums(rows))
        if not episodes:
            require(not self._ended.all(), Rule.EPISODES, "all agents have ended, but there is no Episode")
            return
        require(len(episodes) == 1, Rule.EPISODES, f"there are {len(episodes)} Episodes")
        _none_of(np.flatnonzero(~self._ended), Rule.LAST_ROW, "has had no last row, but the episode has ended")
        _, scenario, metrics = episodes[0]
        same = all(getattr(scenario, key, None) == getattr(self.scenario, key) for key in ("name", "agent_count"))
        require(same, Rule.EPISODES, "the Episode has another scenario than the scene was given")
        check_metrics(metrics, score_range)
        self.metrics = dict(metrics)

    def require_same(self, other: "Record", rule: Rule) -> None:
        for call, (own, others) in enumerate(zip(self.calls, other.calls, strict=False)):
            if own != others:
                columns = ", ".join(name for name in own if own[name] != others[name])
                raise ContractError(rule, f"other values came in {columns}", f"episode {self.number}, its call {call}")
        if self.metrics != other.metrics:
            raise ContractError(rule, f"the metrics are {self.metrics}, not {other.metrics}", f"episode {self.number}")


def _none_of(agents: np.ndarray, rule: Rule, finding: str) -> None:
    if len(agents):
        raise ContractError(rule, f"agent {agents[0]} {finding}")


def _checksums(rows: Rows) -> dict[str, int]:
    """Of the values that anything reads."""
    columns, valued = rows.arrays, rows.status != ENDED
    del columns["scene"]
    if rows.entities is not None:
        columns["entities"] = np.where(rows.entity_mask[..., None], rows.entities, 0)
    read = {name: column if name in READ_AT_THE_END else column[valued] for name, column in columns.items()}
    return {name: zlib.crc32(column.tobytes()) for name, column in read.items()}


class Ledger:
    """Supplies a simulator, and follows its scenes. Scene 1 gets nothing until an episode has ended."""

    def __init__(self, scenes: int, score_range: tuple[float, float]) -> None:
        self.scenes, self._score_range = scenes, score_range
        self.asks = True
        """False for a referee, which has its scenario from the start."""
        self.restart([])

    def restart(self, scenarios: Sequence[Any]) -> None:
        self.records = [Record(number, scenario) for number, scenario in enumerate(scenarios)]
        self.running: dict[int, Record] = {}
        self._waiting = self.records[::-1]
        self._must_ask = set(range(self.scenes))

    def supply(self, scene: int) -> Any:
        require(scene in range(self.scenes), Rule.SUPPLY, f"the supply was asked for the scene {scene!r}")
        require(scene not in self.running, Rule.SUPPLY, f"scene {scene} asked before its Episode was returned")
        self._must_ask.discard(scene)
        if not self._waiting or (scene == 1 and not any(record.metrics for record in self.records)):
            return None
        self.running[scene] = self._waiting.pop()
        return self.running[scene].scenario

    def add(self, rows: Rows) -> None:
        require(not self._must_ask, Rule.SUPPLY, f"scene {min(self._must_ask, default=0)} is empty and did not ask")
        for scene in rows.scene.tolist():
            require(scene in self.running, Rule.ROWS, f"scene {scene} is empty, but has rows")
        for episode in rows.episodes:
            require(episode.scene in self.running, Rule.EPISODES, f"scene {episode.scene} is empty, but has an Episode")
        for scene, record in list(self.running.items()):
            episodes = [episode for episode in rows.episodes if episode.scene == scene]
            with at(f"scene {scene} ({record.scenario.name})", Rule.EPISODES):
                record.add(rows.take(rows.scene == scene), episodes, self._score_range)
            if episodes:
                del self.running[scene]
        if rows.episodes and self.asks:
            self._must_ask = set(range(self.scenes)) - self.running.keys()
