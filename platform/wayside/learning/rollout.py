"""The rows that a runner has played, until their outcome is known and they become a batch."""

from collections import defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from ray.rllib.core.columns import Columns

from wayside.learning.advantages import against_group, estimate_advantages, trajectories
from wayside.learning.columns import AGENT_MASK, AGENTS, LABELLED, LABELS, MEMORY, SEQUENCE_STARTS, SUMMARY, Batch
from wayside.learning.networks import input_arrays
from wayside.learning.rl_module import ActorCritic
from wayside_envs.contract import CHOOSING, Rows

if TYPE_CHECKING:
    from wayside.learning.algorithm_config import PPOConfig

VERSION, EPISODE = "version", "episode"
"""Columns that stay in the runner: the version of the weights that acted, and the number of the episode."""
VALUE_CHUNK = 1024
"""Rows in one pass of the critic: few enough to stay in the processor's cache."""


class Steps(NamedTuple):
    rows: Rows
    columns: Batch

    def take(self, selection: np.ndarray) -> "Steps":
        return Steps(self.rows.take(selection), {key: column[selection] for key, column in self.columns.items()})


class Rollout:
    """A decision waits for its agent's next row. In groups of episodes, it waits until all of its group have ended."""

    def __init__(self, config: "PPOConfig", modules: Mapping[str, ActorCritic]) -> None:
        self._config, self._modules, self._architecture = config, modules, config.architecture
        self._learning, self._teacher = config.experiment.config.learning, config.experiment.config.teacher
        self._held: list[Steps] = []
        self._groups: dict[int, dict[int, tuple[float, int]]] = defaultdict(dict)
        """The score and the decisions of the episodes that have ended, by group and episode."""
        self.ready = 0
        """About how many decisions `close` would give."""

    def add(self, rows: Rows, columns: Batch, decisions: int) -> None:
        self._held.append(Steps(rows, columns))
        self.ready += decisions if self._learning.group_size == 1 else 0

    def end_episode(self, number: int, score: float, decisions: int) -> None:
        if (size := self._learning.group_size) > 1:
            group = self._groups[number // size]
            group[number] = score, decisions
            self.ready += sum(decisions for _, decisions in group.values()) if len(group) == size else 0

    def close(self) -> tuple[dict[str, Batch], np.ndarray]:
        """Batches of the decisions with an outcome, by policy id, and the versions of the weights that took them."""
        keys = self._held[-1].columns
        columns = {key: np.concatenate([part.columns[key] for part in self._held]) for key in keys}
        steps, size = Steps(Rows.concatenate(part.rows for part in self._held), columns), self._learning.group_size
        self._held, self.ready = [], 0
        if size > 1:
            steps = self._whole_groups(steps, size)
        rows, columns = steps.rows, dict(steps.columns)
        inputs = input_arrays(rows) | ({SUMMARY: rows.summary} if self._config.centralized_critic else {})
        if self._learning.baseline == "group":
            returns, closed = estimate_advantages(rows, np.zeros(len(rows.agent), np.float32), self._config.gamma, 1)
            advantages = against_group(rows, returns, columns[EPISODE] // size, size)
        else:
            values = self._values(rows, inputs | {key: columns[key] for key in columns.keys() & _CRITIC_COLUMNS})
            advantages, closed = estimate_advantages(rows, values, self._config.gamma, self._config.lambda_)
            returns = advantages + values
        self._held.append(steps.take(np.flatnonzero((rows.status == CHOOSING) & ~closed)))
        versions = columns.pop(VERSION)[closed]
        columns.pop(EPISODE, None)
        columns |= inputs | {Columns.ADVANTAGES: advantages, Columns.VALUE_TARGETS: returns}
        return self._by_policy(rows, columns, closed), versions

    def _whole_groups(self, steps: Steps, size: int) -> Steps:
        """Holds the rest back. With self-labelling, the actions of each group's best episodes become labels."""
        whole = {number: self._groups.pop(number) for number in [*self._groups] if len(self._groups[number]) == size}
        is_whole = np.isin(steps.columns[EPISODE] // size, [*whole])
        self._held.append(steps.take(~is_whole))
        steps = steps.take(is_whole)
        if self._teacher and self._teacher.is_self:
            best = [number for group in whole.values() for number in _best_episodes(group)]
            steps.columns.update(
                {LABELS: steps.columns[Columns.ACTIONS], LABELLED: np.isin(steps.columns[EPISODE], best)}
            )
        return steps

    def _values(self, rows: Rows, inputs: Batch) -> np.ndarray:
        values = np.empty(len(rows.status), np.float32)
        for name, indices in self._architecture.members(rows).items():
            for start in range(0, len(indices), VALUE_CHUNK):
                chunk = indices[start : start + VALUE_CHUNK]
                tensors = {key: torch.from_numpy(array.take(chunk, axis=0)) for key, array in inputs.items()}
                values[chunk] = self._modules[name].values(tensors).numpy()
        return values

    def _by_policy(self, rows: Rows, columns: Batch, closed: np.ndarray) -> dict[str, Batch]:
        firsts = None
        if MEMORY in columns:
            firsts, positions = trajectories(rows)
            columns[SEQUENCE_STARTS] = positions % self._architecture.network.sequence_length == 0
        batches = {}
        for name, members in self._architecture.members(rows).items():
            indices = members[closed[members]]
            if firsts is not None:
                indices = indices[np.argsort(firsts[indices], kind="stable")]
            if len(indices):
                batches[name] = {key: column.take(indices, axis=0) for key, column in columns.items()}
        return batches


_CRITIC_COLUMNS = {MEMORY, AGENTS, AGENT_MASK}


def _best_episodes(group: Mapping[int, tuple[float, int]]) -> list[int]:
    """None if all scored alike, since there is then nothing to prefer."""
    scores = [score for score, _ in group.values()]
    return [number for number, (score, _) in group.items() if score == max(scores) > min(scores)]
