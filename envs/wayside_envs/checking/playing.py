"""Playing scenarios under the rules, as a plain caller or as an awkward one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wayside_envs.checking.ledger import Ledger, Record
from wayside_envs.checking.rows import check_actions, check_rows
from wayside_envs.checking.rules import ContractError, Rule, at, require
from wayside_envs.contract import CHOOSING, Domain, PolicyFactory, Rows, Settings, Simulator

MAX_CALLS = 100_000


class Caller:
    """Plays random allowed actions, the same ones whenever an episode is played again."""

    rule = Rule.PLAYING
    """What is broken if the simulator fails this caller."""

    def __init__(self, domain: Domain, options: Settings, scenes: int) -> None:
        self.domain, self.options, self.spec = domain, options, domain.spec(options)
        self.ledger = Ledger(scenes, domain.score_range)

    def open(self) -> Simulator:
        return self.domain.simulator(self.ledger.scenes, self.ledger.supply, self.options)

    def play(self, scenarios: Sequence[Any]) -> list[Record]:
        self.ledger.restart(scenarios)
        simulator = self.open()
        continuous = simulator.continuous
        require(continuous == self.spec.continuous, Rule.CONTINUOUS, f"Simulator.continuous is {continuous}")
        kept, counted, choices = None, 0, 0
        for call in range(MAX_CALLS):
            with at(f"call {call}", self.rule):
                rows = self.step(simulator, self.choose(kept)) if kept else simulator.reset()
                check_rows(rows, self.spec, self.ledger.scenes)
                self.ledger.add(rows)
                require(simulator.agent_steps >= counted, Rule.AGENT_STEPS, f"it fell to {simulator.agent_steps}")
                counted, choices = simulator.agent_steps, choices + int((rows.status == CHOOSING).sum())
                kept = Rows(**{name: column.copy() for name, column in rows.arrays.items()}, episodes=rows.episodes[:])
                self.handle(rows, kept)
            if not len(kept.agent):
                require(counted or not choices, Rule.AGENT_STEPS, f"it is 0 after {choices} choices")
                return self.ledger.records
        raise ContractError(Rule.ENDING, f"a scene is still running after {MAX_CALLS:,} calls")

    def choose(self, rows: Rows) -> np.ndarray:
        draws, choosing = np.zeros(rows.mask.shape), rows.status == CHOOSING
        for scene, record in self.ledger.running.items():
            own = choosing & (rows.scene == scene)
            draws[own] = record.rng.random((own.sum(), len(self.spec.actions)))
        if self.spec.continuous:
            return np.where(rows.mask, 2 * draws - 1, 0).astype(np.float32)
        return np.where(rows.mask, draws, -1).argmax(axis=1)

    def step(self, simulator: Simulator, actions: np.ndarray) -> Rows:
        return simulator.step(actions)

    def handle(self, rows: Rows, copy: Rows) -> None:
        """Does what it likes with the arrays that it was given."""


class Keeper(Caller):
    """Keeps the arrays, as a runner does until its batch is full."""

    def __init__(self, domain: Domain, options: Settings, scenes: int) -> None:
        super().__init__(domain, options, scenes)
        self._kept: list[tuple[Rows, Rows]] = []

    def handle(self, rows: Rows, copy: Rows) -> None:
        for given, then in self._kept:
            for name, column in given.arrays.items():
                same = column.tobytes() == getattr(then, name).tobytes()
                require(same, Rule.OWNERSHIP, f"the {name} of an earlier call has changed")
            require(len(given.episodes) == len(then.episodes), Rule.OWNERSHIP, "an earlier call's episodes changed")
        self._kept = [*self._kept[:1], *self._kept[1:][-1:], (rows, copy)]


class Scribbler(Caller):
    """Writes over the arrays."""

    rule = Rule.OWNERSHIP

    def handle(self, rows: Rows, copy: Rows) -> None:
        for column in rows.arrays.values():
            column[...] = column == 0


class Careless(Caller):
    """Sends nonsense wherever an action does not count."""

    rule = Rule.IGNORED

    def choose(self, rows: Rows) -> np.ndarray:
        choosing = rows.status == CHOOSING
        counts = choosing[:, None] & rows.mask if self.spec.continuous else choosing
        return np.where(counts, super().choose(rows), -1)


class Offender(Caller):
    """Before each step, tries other actions, with a masked one in the last row that has one."""

    rule = Rule.REFUSAL

    def handle(self, rows: Rows, copy: Rows) -> None:
        self._rows = copy

    def step(self, simulator: Simulator, actions: np.ndarray) -> Rows:
        mask = self._rows.mask
        limited = np.flatnonzero((self._rows.status == CHOOSING) & ~mask.all(axis=1))
        if len(limited) and not self.spec.continuous:
            row, bad = limited[-1], mask.argmax(axis=1)
            bad[row] = mask[row].argmin()
            try:
                simulator.step(bad)
            except ValueError:
                pass
            else:
                raise ContractError(self.rule, f"the masked action {bad[row]} of row {row} was taken")
        return simulator.step(actions)


class Restarter(Caller):
    """Resets a simulator that is in the middle of other episodes."""

    rule = Rule.RESET

    def open(self) -> Simulator:
        simulator, scenarios = super().open(), [record.scenario for record in self.ledger.records]
        self.ledger.restart(scenarios[::-1])
        rows = simulator.reset()
        self.ledger.add(rows)
        simulator.step(self.choose(rows))
        self.ledger.restart(scenarios)
        return simulator


class Pupil(Caller):
    """Asks a baseline about every row, and plays its own actions, as a runner with a teacher does."""

    rule = Rule.TEACHING

    def __init__(self, domain: Domain, options: Settings, scenes: int, baseline: PolicyFactory) -> None:
        super().__init__(domain, options, scenes)
        self._baseline = baseline

    def open(self) -> Simulator:
        simulator = super().open()
        self._policy = self._baseline(simulator, 0)
        return simulator

    def choose(self, rows: Rows) -> np.ndarray:
        check_actions(self._policy(rows), rows, self.spec)
        return super().choose(rows)


class Judge(Caller):
    """Plays one scenario before the referee, at random or by a baseline."""

    rule = Rule.REFEREE

    def __init__(self, domain: Domain, options: Settings, baseline: PolicyFactory | None = None) -> None:
        super().__init__(domain, options, 1)
        self._baseline = baseline

    def open(self) -> Simulator:
        self.ledger.asks = False
        simulator = self.domain.referee(self.ledger.supply(0), self.options)
        self._policy = self._baseline(simulator, 0) if self._baseline else None
        return simulator

    def choose(self, rows: Rows) -> np.ndarray:
        if self._policy is None:
            return super().choose(rows)
        with at("", Rule.BASELINES):
            actions = self._policy(rows)
        check_actions(actions, rows, self.spec)
        return actions
