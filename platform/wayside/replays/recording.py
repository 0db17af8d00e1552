"""Filming an episode. A recording keeps only the values that change from one frame to the next."""

import dataclasses
import pkgutil
from collections.abc import Iterator
from typing import Any

import numpy as np
from pydantic_core import to_jsonable_python

from wayside_envs.contract import CHOOSING, Domain, Rows, Simulator
from wayside_envs.drawing import Chart, Frame, Layer, Viewer
from wayside_envs.errors import InputError

SCALES = {"state": 1, "way": 1, "along": 1000}
"""The columns that every layer has before its facts, and what makes whole numbers of them."""
MOST_CHANGES = 30_000_000
"""Several times what the largest built-in scenarios need, and about what a browser can hold."""


def viewer_of(domain: Domain) -> type[Viewer]:
    if domain.viewer is None:
        raise InputError(f"the domain {domain.name} has no viewer, so its episodes cannot be drawn")
    return pkgutil.resolve_name(domain.viewer)


class Reel:
    """One layer through time. A key stands for one column of one thing."""

    def __init__(self, layer: Layer) -> None:
        self._scales = SCALES | {key: 10**fact.decimals for key, fact in layer.facts.items()}
        self._shape = len(self._scales), len(layer.names)
        self._last: np.ndarray | None = None
        self._keys: list[np.ndarray] = []
        self._values: list[np.ndarray] = []

    def add(self, columns: Any) -> int:
        """Returns the number of changes."""
        table = np.zeros(self._shape)
        for row, (name, scale) in zip(table, self._scales.items(), strict=True):
            row[:] = columns.get(name, 0) if name in SCALES else columns[name]
            row *= scale
        # All that is not shown becomes -1.
        values = np.where(np.isfinite(table), table.round().clip(-1, 2**31 - 1), -1).astype(np.int32).ravel()
        keys = np.arange(len(values)) if self._last is None else np.flatnonzero(values != self._last)
        self._last = values
        self._keys.append(keys.astype(np.int32))
        self._values.append(values[keys])
        return len(keys)

    def __iter__(self) -> Iterator[dict[str, np.ndarray]]:
        table = np.zeros(self._shape, np.int32)
        for keys, values in zip(self._keys, self._values, strict=True):
            table.flat[keys] = values
            yield {name: row / scale for row, (name, scale) in zip(table, self._scales.items(), strict=True)}

    def to_json(self) -> dict[str, Any]:
        """The changes key by key, each as its difference from the one before, which compresses well."""
        keys = np.concatenate(self._keys)
        order = keys.argsort(kind="stable")
        frames = np.arange(len(self._keys)).repeat([len(changed) for changed in self._keys])
        return {
            "scales": self._scales,
            "counts": np.bincount(keys).tolist(),
            "frames": np.diff(frames[order], prepend=0).tolist(),
            "values": np.diff(np.concatenate(self._values)[order].astype(np.int64), prepend=0).tolist(),
        }


class Recording:
    def __init__(self, chart: Chart) -> None:
        self.chart = chart
        self.times: list[float] = []
        self._reels = [Reel(layer) for layer in chart.layers]
        self._changes = 0

    def add(self, time: float, frame: Frame) -> None:
        self.times.append(float(time))
        self._changes += sum(reel.add(columns) for reel, columns in zip(self._reels, frame, strict=True))
        if self._changes > MOST_CHANGES:
            raise InputError(f"the episode is too large to replay: it has over {MOST_CHANGES:,} changes to show")

    def __iter__(self) -> Iterator[Frame]:
        return zip(*self._reels, strict=True)

    def to_json(self) -> dict[str, Any]:
        return {"times": self.times, "reels": [reel.to_json() for reel in self._reels]}


def chart_json(chart: Chart) -> dict[str, Any]:
    ways = [np.asarray(way, float).ravel().tolist() for way in chart.ways]
    rest = to_jsonable_python(dataclasses.replace(chart, ways=[]), fallback=lambda value: np.asarray(value).tolist())
    return rest | {"ways": ways}


class Camera(Simulator):
    """Stands in for a viewer's simulator, and films it. Rows are held back until there is a choice among them."""

    recording: Recording

    def __init__(self, viewer: Viewer) -> None:
        self._viewer, self.continuous = viewer, viewer.simulator.continuous
        self._row_count = 0

    def reset(self) -> Rows:
        rows = self._viewer.reset()
        self.recording = Recording(self._viewer.chart())
        return self._run_on(rows)

    def step(self, actions: np.ndarray) -> Rows:
        return self._run_on(self._viewer.step(actions[len(actions) - self._row_count :]))

    def _run_on(self, rows: Rows) -> Rows:
        parts = [self._film(rows)]
        while not rows.episodes and not (rows.status == CHOOSING).any():
            ignored = np.zeros(rows.mask.shape, np.float32) if self.continuous else np.zeros(len(rows.agent), np.int64)
            rows = self._viewer.step(ignored)
            parts.append(self._film(rows))
        self._row_count = len(rows.agent)
        return Rows.concatenate(parts)

    def _film(self, rows: Rows) -> Rows:
        viewer, times = self._viewer, self.recording.times
        is_new = not times or viewer.time() > times[-1]
        if rows.episodes or (is_new and viewer.is_settled()):
            self.recording.add(viewer.time(), viewer.frame())
        return rows
