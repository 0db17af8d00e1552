"""A TensorBoard log that can be taken back to a checkpoint, and the curves in it."""

import io
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from wayside.storage.paths import StoragePath

PREFIX = "events.out.tfevents."


class Curve(NamedTuple):
    decisions: np.ndarray
    values: np.ndarray


class EventLog:
    """One file in a local folder holds the whole curve."""

    def __init__(self, folder: StoragePath, keep: Callable[[int, str], bool]) -> None:
        """Starts with those of the folder's points whose step and tag `keep` accepts."""
        names = [name for name in folder.names() if name.startswith(PREFIX) and name.removeprefix(PREFIX).isdigit()]
        earlier = _kept(Path(folder.path, names[-1]), keep) if names else []
        # A TensorBoard that is watching notices a later name, but not a file that has become shorter.
        number = int(names[-1].removeprefix(PREFIX)) + 1 if names else 1
        self._file = folder / f"{PREFIX}{number:06}"
        self._file.write(as_records([Event(wall_time=time.time(), file_version="brain.Event:2"), *earlier]))
        for name in names:
            (folder / name).remove()

    def add(self, scalars: Mapping[str, float], step: int) -> None:
        values = [Summary.Value(tag=tag, simple_value=value) for tag, value in scalars.items()]
        with self._file.failing("written"), Path(self._file.path).open("ab") as file:
            file.write(as_records([Event(wall_time=time.time(), step=step, summary=Summary(value=values))]))

    def save(self) -> None:
        """Make the points so far outlast this machine's next crash."""
        with self._file.failing("written"), Path(self._file.path).open("ab") as file:
            os.fsync(file.fileno())


def read_curves(folder: Path) -> dict[str, Curve]:
    """By tag."""
    points: dict[str, dict[int, float]] = defaultdict(dict)
    for file in sorted(folder.glob(f"{PREFIX}*")):
        for event in _events(file):
            for value in event.summary.value:
                if value.HasField("simple_value"):
                    points[value.tag][event.step] = value.simple_value
    return {tag: Curve(*map(np.array, zip(*sorted(own.items()), strict=True))) for tag, own in points.items()}


def as_records(events: Iterable[Event]) -> bytes:
    content = io.BytesIO()
    for event in events:
        RecordWriter(content).write(event.SerializeToString())
    return content.getvalue()


def _kept(file: Path, keep: Callable[[int, str], bool]) -> Iterator[Event]:
    for event in _events(file):
        if values := [value for value in event.summary.value if keep(event.step, value.tag)]:
            yield Event(wall_time=event.wall_time, step=event.step, summary=Summary(value=values))


def _events(file: Path) -> Iterator[Event]:
    """The loader stops at a record that is damaged or cut short."""
    return LegacyEventFileLoader(str(file.absolute())).Load()
