"""A TensorBoard log that can be taken back to a checkpoint."""

import io
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from wayside.storage.paths import StoragePath, locate

PREFIX = "events.out.tfevents."


class EventLog:
    """One file holds the whole curve. An object store gets a fresh copy of it with each `save`."""

    def __init__(self, folder: StoragePath, scratch: Path, keep: Callable[[int, str], bool]) -> None:
        """Starts with those of the folder's points whose step and tag `keep` accepts."""
        names = [name for name in folder.names() if name.startswith(PREFIX) and name.removeprefix(PREFIX).isdigit()]
        earlier = _kept(folder / names[-1], scratch, keep) if names else []
        # A TensorBoard that is watching notices a later name, but not a file that has become shorter.
        number = int(names[-1].removeprefix(PREFIX)) + 1 if names else 1
        self._stored = folder / f"{PREFIX}{number:06}"
        self._growing = self._stored if folder.local else locate(scratch / "events")
        self._growing.write(as_records([Event(wall_time=time.time(), file_version="brain.Event:2"), *earlier]))
        self.save()
        for name in names:
            (folder / name).remove()

    def add(self, scalars: Mapping[str, float], step: int) -> None:
        values = [Summary.Value(tag=tag, simple_value=value) for tag, value in scalars.items()]
        with self._growing.failing("written"), Path(self._growing.path).open("ab") as file:
            file.write(as_records([Event(wall_time=time.time(), step=step, summary=Summary(value=values))]))

    def save(self) -> None:
        """Make the points so far outlast this machine's next crash."""
        if self._stored.local:
            with self._stored.failing("written"), self._stored.local.open("ab") as file:
                os.fsync(file.fileno())
        else:
            self._stored.write(self._growing.read())


def _kept(file: StoragePath, scratch: Path, keep: Callable[[int, str], bool]) -> Iterator[Event]:
    """The loader stops at a last record that was cut short."""
    copy = locate(scratch / "earlier-events")
    copy.write(file.read())
    for event in LegacyEventFileLoader(copy.path).Load():
        if values := [value for value in event.summary.value if keep(event.step, value.tag)]:
            yield Event(wall_time=event.wall_time, step=event.step, summary=Summary(value=values))


def as_records(events: Iterable[Event]) -> bytes:
    content = io.BytesIO()
    for event in events:
        RecordWriter(content).write(event.SerializeToString())
    return content.getvalue()
