"""Lines of single and double track, each with a timetable that its trains cannot all keep."""

from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from wayside_envs.contract import Settings
from wayside_envs.dispatch.disturbances import draw_delays
from wayside_envs.dispatch.files import Document, Operation, Term, Use, problem_from
from wayside_envs.dispatch.problem import Problem
from wayside_envs.ranges import Ranged, ends, pick, span

USUAL_TRAINS, MOST_TRAINS = 10, 1000
TERMINUS_TRACKS = 4
STATION_TIME, SIDING_TIME, DWELL = 30, 30, 60
"""Seconds: through a station, more on any track but the first, and more for a stop."""


class Kind(NamedTuple):
    pace: float
    """Its running times, as a multiple of the line's."""
    stops: float
    """The share of stations at which it does."""
    coeff: int


KINDS = Kind(0.8, 0.2, 3), Kind(1.0, 1.0, 2), Kind(1.3, 0.0, 1)
"""Express, local and freight."""

OF_BOTH, OF_FILES = ("trains", "late", "lateness"), ("problems", "only", "leave_out")

Share = Ranged[Annotated[float, Field(ge=0, le=1)]]


class GeneratorSettings(Settings):
    """Each takes a number, or `[low, high]` to draw from for each episode."""

    trains: Ranged[Annotated[int, Field(ge=1, le=MOST_TRAINS)]] | None = None
    """By default 10 on a generated line, and all of a file's."""
    stations: Ranged[Annotated[int, Field(ge=2, le=60)]] = 10
    double_track: Share = 0.2
    """The share of sections that have a track for each direction."""
    running_time: Ranged[Annotated[int, Field(ge=30, le=1800)]] = 360
    """Of a section, in seconds. Each lies between half and one and a half times this."""
    load: Ranged[Annotated[float, Field(ge=0.05, le=2)]] = 0.6
    """The share of the time for which the trains would take the busiest section, if each ran the whole line."""
    release_time: Ranged[Annotated[int, Field(ge=0, le=900)]] = 0
    supplement: Share = 0.08
    """What the timetable adds to running times."""
    late: Share = 0.3
    """The share of trains that are known to set out late."""
    lateness: Ranged[Annotated[int, Field(ge=0, le=7200)]] = 600
    """The mean for those, in seconds."""
    on_track: Share = 0.0
    """The share of trains that stand on the line at the start, as far as there is room."""
    priorities: bool = True
    """Whether a second costs 3 for an express, 2 for a local and 1 for a freight train. Otherwise it costs 1."""
    problems: Path | None = None
    """A DISPLIB file, folder or zip to vary, in place of a generated line."""
    only: tuple[str, ...] = ("*",)
    """Patterns for the names of the problems to use."""
    leave_out: tuple[str, ...] = ()
    """And of those not to use."""

    @model_validator(mode="after")
    def _has_no_idle_setting(self) -> Self:
        for name, field in type(self).model_fields.items():
            if getattr(self, name) != field.default and name not in OF_BOTH:
                if self.problems and name not in OF_FILES:
                    raise ValueError(f"{name} shapes a generated line, and has no effect with problems")
                if not self.problems and name in OF_FILES:
                    raise ValueError(f"{name} needs problems")
        return self


@dataclass(frozen=True)
class LineSource:
    settings: GeneratorSettings
    label: str = ""

    @property
    def name(self) -> str:
        return self.label or f"{span(self.settings.trains)} trains on {span(self.settings.stations)} stations"

    @property
    def max_agents(self) -> int:
        return ends(self.settings.trains)[1]

    def draw(self, seed: int) -> Problem:
        rng = np.random.default_rng(seed)
        drawn = SimpleNamespace(**{name: pick(value, rng) for name, value in self.settings if name not in OF_FILES})
        return problem_from(self.name, Line(drawn, rng).timetable(), seed)


class Line:
    """Section i lies between the stations i and i + 1."""

    def __init__(self, drawn: SimpleNamespace, rng: np.random.Generator) -> None:
        self.drawn, self.rng, sections = drawn, rng, drawn.stations - 1
        self.tracks = [TERMINUS_TRACKS, *rng.choice([2, 3], sections - 1, p=[0.8, 0.2]).tolist(), TERMINUS_TRACKS]
        self.times = drawn.running_time * rng.uniform(0.5, 1.5, sections)
        self.is_double = rng.random(sections) < drawn.double_track
        self.blocks = rng.integers(1, 3, sections) + self.is_double

    def timetable(self) -> Document:
        drawn, rng, last = self.drawn, self.rng, self.drawn.stations - 1
        release = drawn.release_time + STATION_TIME
        interval = (
            np.where(self.is_double, (self.times / self.blocks + release) / 2, self.times + release).max() / drawn.load
        )
        # One train to a station leaves a track free in each, so that all can get past each other.
        standing = rng.permutation(np.arange(1, last))[: round(drawn.on_track * drawn.trains)].tolist()
        document = Document(trains=[], objective=[])
        for index in range(drawn.trains):
            kind, is_standing = KINDS[rng.integers(len(KINDS))], index < len(standing)
            if is_standing:
                origin, target, departure = standing[index], int(rng.choice([0, last])), 0
            else:
                low, high = (0, last) if rng.random() < 0.6 else sorted(rng.choice(last + 1, 2, replace=False).tolist())
                origin, target = (low, high) if rng.random() < 0.5 else (high, low)
                departure = int(interval * (index - len(standing) + rng.uniform(0, 1.5)))
            operations, due = self._run(kind, origin, target, departure, is_standing)
            document["trains"].append(operations)
            document["objective"].append(
                Term(
                    type="op_delay",
                    train=index,
                    operation=len(operations) - 1,
                    threshold=due,
                    coeff=kind.coeff if drawn.priorities else 1,
                )
            )
        return document

    def _run(
        self, kind: Kind, origin: int, target: int, departure: int, is_standing: bool
    ) -> tuple[list[Operation], int]:
        """A train's operations, and the time at which it is due at its exit."""
        drawn, rng, heading = self.drawn, self.rng, 1 if target > origin else -1
        start = departure + int(draw_delays(rng, drawn.lateness, 1)[0] * (rng.random() < drawn.late))
        stages = [[self._entry([], 0)]]
        booked = float(departure)
        for station in range(origin, target + heading, heading):
            stops = station in (origin, target) or rng.random() < kind.stops
            time, earliest = STATION_TIME + DWELL * stops, start if station == origin else 0
            tracks = [f"station {station} track {track + 1}" for track in range(self.tracks[station])]
            if is_standing and station == origin:
                stages = [[self._entry([tracks[rng.integers(len(tracks))]], time)]]
            else:
                stages.append(
                    [
                        self._operation([name], time + SIDING_TIME * (track > 0 and not stops), earliest)
                        for track, name in enumerate(tracks)
                    ]
                )
            booked += time
            if station != target:
                section, earliest = min(station, station + heading), max(start, int(booked) * stops)
                side = ("up ", "down ")[heading < 0] if self.is_double[section] else ""
                time = round(kind.pace * self.times[section] / self.blocks[section])
                for block in range(self.blocks[section])[::heading]:
                    stages.append([self._operation([f"section {section} {side}block {block + 1}"], time, earliest)])
                    booked += time * (1 + drawn.supplement)
        return _linked([*stages, [self._operation([], 0, 0)]]), round(booked)

    def _entry(self, resources: list[str], duration: int) -> Operation:
        entry = self._operation(resources, duration, 0)
        entry["start_ub"] = 0
        return entry

    def _operation(self, resources: list[str], duration: int, earliest: int) -> Operation:
        uses = [Use(resource=name, release_time=self.drawn.release_time) for name in resources]
        return Operation(start_lb=earliest, min_duration=duration, resources=uses, successors=[])


def _linked(stages: list[list[Operation]]) -> list[Operation]:
    """Each alternative of a stage leads to all of the next."""
    operations: list[Operation] = []
    for stage, following in zip(stages, [*stages[1:], []], strict=True):
        operations += stage
        for operation in stage:
            operation["successors"] = [*range(len(operations), len(operations) + len(following))]
    return operations
