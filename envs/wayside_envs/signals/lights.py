"""The lights in SUMO's letters, and the file that holds an episode's."""

import csv
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from wayside_envs.signals.scenario import Network, group_starts

LETTERS = np.frombuffer(b"rygGsoO", np.uint8)
"""By what `controller.note_lights` gives."""
Change = tuple[float, str, str]
"""A time, a signal and its state from then on."""


def changes_of(network: Network, shown: np.ndarray, before: np.ndarray | None, start: float) -> list[Change]:
    """`shown` is by second and link, from the time `start`. `before` is the second before that, if there was one."""
    differs = np.diff(shown, axis=0, prepend=np.full_like(shown[:1], -1) if before is None else before[None]) != 0
    if not differs.any():
        return []
    firsts = group_starts(network.links["intersection"], len(network.names))
    seconds, signals = np.logical_or.reduceat(differs, firsts[:-1], axis=1).nonzero()
    return [
        (start + second, network.names[at], LETTERS[shown[second, firsts[at] : firsts[at + 1]]].tobytes().decode())
        for second, at in zip(seconds.tolist(), signals.tolist(), strict=True)
    ]


def save_changes(changes: Iterable[Change], stem: Path) -> None:
    with stem.with_name(f"{stem.name}.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["time", "signal", "state"])
        writer.writerows((f"{time:.10g}", signal, state) for time, signal, state in changes)
