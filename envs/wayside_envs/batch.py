"""What all compiled simulators share: keeping scenes, checking actions, and handing out rows."""

import functools
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numba.typed import List

from wayside_envs.compiled import entry, fingerprint
from wayside_envs.contract import CHOOSING, Episode, Rows, Simulator, Spec, Supply

Scene = TypeVar("Scene", bound=tuple)
_EPISODES = Rows._fields.index("episodes")


class Table(NamedTuple):
    """The arrays of `Rows`, with room for every agent, for compiled code to fill. Old rows are not cleared."""

    scene: np.ndarray
    agent: np.ndarray
    group: np.ndarray
    observation: np.ndarray
    summary: np.ndarray
    mask: np.ndarray
    reward: np.ndarray
    elapsed: np.ndarray
    status: np.ndarray
    entities: Any = None
    entity_mask: Any = None
    image: Any = None
    reward_parts: Any = None


class SceneBatch(Simulator, Generic[Scene]):
    """Scenes are named tuples of arrays, each of its own size. A call gives an agent one row at most."""

    def __init__(self, spec: Spec, scenes: int, supply: Supply) -> None:
        self.spec = spec
        self.scenes: dict[int, Scene] = {}
        """The latest state of each scene, which the compiled code updates in place."""
        self.scenarios: dict[int, Any] = {}
        self._supply = supply
        self._running = np.zeros(scenes, np.bool_)
        self._compiled: Any = None
        self._table = Table(**Rows.blank(0, spec).arrays)
        self._sizes = np.zeros(scenes, np.int64)
        self._row_count = 0
        self._has_room = True

    @abstractmethod
    def start_scene(self, scenario: Any) -> Scene: ...

    @abstractmethod
    def advance(self, scenes: Any, running: np.ndarray, choices: np.ndarray, table: Table) -> tuple[int, int]:
        """Carry out the choices, run each running scene until it has rows, and write those to the table.

        `scenes` is a typed list. A choice is a scene, an agent and an action, in the order of the last rows.
        Clears `running` for the scenes that end. Returns the number of rows and of agent-steps.
        """

    @abstractmethod
    def metrics(self, scene: int) -> dict[str, float]:
        """Of a scene that has ended."""

    def reset(self) -> Rows:
        self._running[:] = False
        self._row_count, self._has_room = 0, True
        return self.step(np.zeros(0, np.int64))

    def step(self, actions: np.ndarray) -> Rows:
        choices = self._choices(np.asarray(actions))
        if self._has_room or not self._running.any():
            self._start_scenarios()
        if self._compiled is None:
            return Rows.blank(0, self.spec)
        was_running = self._running.copy()
        self._row_count, agent_steps = self.advance(self._compiled, self._running, choices, self._table)
        self.agent_steps += agent_steps
        ended = (was_running != self._running).nonzero()[0].tolist()
        episodes = [Episode(number, self.scenarios[number], self.metrics(number)) for number in ended]
        self._has_room = bool(ended)
        count = self._row_count
        columns = [None if column is None else column[:count].copy() for column in self._table]
        return Rows._make([*columns[:_EPISODES], episodes, *columns[_EPISODES:]])

    def _choices(self, actions: np.ndarray) -> np.ndarray:
        table, count = self._table, self._row_count
        if actions.shape != (count,) or (count and actions.dtype.kind not in "iu"):
            raise ValueError(f"expected {count} whole numbers as actions, not {actions.dtype} of shape {actions.shape}")
        choices, bad = _list_choices(table.scene, table.agent, table.status, table.mask, actions.astype(np.int64))
        if bad >= 0:
            place = f"scene {table.scene[bad]}, {self.spec.groups[table.group[bad]]} {table.agent[bad]}"
            raise ValueError(f"{place}: action {actions[bad]} is not allowed now")
        return choices

    def _start_scenarios(self) -> None:
        for number in np.flatnonzero(~self._running).tolist():
            if (scenario := self._supply(number)) is None:
                continue
            self.scenarios[number] = scenario
            self.scenes[number] = scene = self.start_scene(scenario)
            make_list, replace = _list_entries(type(scene).__module__)
            if self._compiled is None:
                self._compiled = make_list(scene, len(self._running))
            replace(self._compiled, number, scene)
            self._running[number], self._sizes[number] = True, scenario.agent_count
        agents = int(self._sizes[self._running].sum())
        if agents > len(self._table.scene):
            self._table = Table(**Rows.blank(2 * agents, self.spec).arrays)


@entry
def _list_choices(
    scene: np.ndarray, agent: np.ndarray, status: np.ndarray, mask: np.ndarray, actions: np.ndarray
) -> tuple[np.ndarray, int]:
    """Also returns the first row that breaks its mask, or -1."""
    choices, count = np.empty((len(actions), 3), np.int64), 0
    for row, action in enumerate(actions):
        if status[row] == CHOOSING:
            if not (0 <= action < mask.shape[1] and mask[row, action]):
                return choices, row
            choices[count, 0], choices[count, 1], choices[count, 2] = scene[row], agent[row], action
            count += 1
    return choices[:count], -1


@functools.cache
def _list_entries(scene_module: str) -> list[Callable[..., Any]]:
    """The typed list's own methods would compile in every process. Each kind of scene gets a cache of its own."""

    def make_list(scene: Any, count: int) -> Any:
        return List([scene] * count)

    def replace(scenes: Any, number: int, scene: Any) -> None:
        scenes[number] = scene

    for function in (make_list, replace):
        function.__qualname__ = f"{function.__name__}_{fingerprint(scene_module)}"
    return [entry(make_list), entry(replace)]
