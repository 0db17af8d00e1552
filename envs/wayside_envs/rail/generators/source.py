"""The source of generated scenarios, and its settings."""

from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any

import cachetools
import numpy as np
from pydantic import BeforeValidator, Field

from wayside_envs.contract import Settings
from wayside_envs.errors import InputError
from wayside_envs.rail.files import reading
from wayside_envs.rail.generators.networks import REGIONS, generate_compact_network, generate_network, region_size
from wayside_envs.rail.generators.platforms import scene_nodes, scene_platforms
from wayside_envs.rail.generators.timetables import Demand, one_off_timetable, periodic_timetable
from wayside_envs.rail.network import NOWHERE, Network
from wayside_envs.rail.scenario import MAX_STEPS, Closure, Malfunctions, RandomState, Scenario
from wayside_envs.ranges import Ranged, ends, pick, span

DEPARTURE_DELAY = 2, 5
CACHE_BYTES = 1 << 30
"""Room for the default pool of the largest networks."""
NETWORK_FIELDS = "stations", "single_track", "compact", "networks", "network_seed"


def _quotient(value: Any) -> Any:
    try:
        return float(Fraction(value)) if isinstance(value, str) and "/" in value else value
    except ArithmeticError:
        return value


Share = Annotated[float, BeforeValidator(_quotient), Field(ge=0, le=1)]
Speed = Annotated[float, BeforeValidator(_quotient), Field(ge=0.2, le=1)]


class GeneratorSettings(Settings):
    """Fresh lines and timetables, on generated networks or on a map. A range is drawn from for each scenario."""

    map: Path | None = None
    """A scenario file or drawing whose track is used. Without it, networks are generated."""
    stations_file: Path | None = None
    """The map's stations, if the map itself has none."""
    scene: str | Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    """The region whose stations are served, or several to choose from. Without it, all stations are."""
    stations: Ranged[Annotated[int, Field(ge=2, le=100)]] = 12
    """The stations of a generated network. A range is drawn from for each network."""
    single_track: Ranged[Share] = 0.3
    """The share of a generated network's length that is single track, or of a compact one's ends of cities.

    A range is drawn from for each network.
    """
    compact: bool = False
    """Small cities, joined by single tracks that cross and merge at grade, as on the crowded maps of Flatland 3."""
    networks: int = Field(8, ge=1, le=1_000_000)
    """How many generated networks the scenarios are spread over."""
    network_seed: int = Field(0, ge=0, lt=2**32)
    """Which pool of networks that is. Pools with different seeds share none."""
    trains: Ranged[Annotated[int, Field(ge=1, le=1_000)]] = 10
    """The number of trains."""
    line_length: Ranged[Annotated[int, Field(ge=2, le=12)]] = (2, 4)
    """The stops of a line, with origin and target. A range is drawn from for each line."""
    speeds: tuple[Speed, ...] = Field((1.0,), min_length=1, max_length=100)
    """The speed classes in cells a step, such as 0.8 or 4/5. Each line has one of them."""
    period: Ranged[Annotated[int, Field(ge=1, le=2_000)]] | None = None
    """Steps between the trains of a line. Without it, each train has a line of its own."""
    travel_factor: Ranged[Annotated[float, Field(ge=1, le=3)]] = 1.3
    """The time that the timetable allows, over the shortest running time."""
    malfunction_rate: Ranged[Share] = 0.0
    """Breakdowns for each train and step, such as 0.002 or 1/500."""
    malfunction_duration: Ranged[Annotated[int, Field(ge=0, le=10_000)]] = (20, 50)
    """The steps that a breakdown lasts. A range is drawn from for each breakdown."""
    departure_delay_rate: Ranged[Share] = 0.0
    """Delays of 2 to 5 steps, for each step that a train stands at a stop. 0.1 is usual."""
    closures: Ranged[Annotated[int, Field(ge=0, le=100)]] = 0
    """How many cells are closed for a time, each on some train's shortest way and at about its time."""
    closure_duration: Ranged[Annotated[int, Field(ge=1, le=10_000)]] = (30, 120)
    """The steps that a closure lasts. A range is drawn from for each closure."""


class GeneratedSource:
    """Draws a new scenario for each seed."""

    def __init__(self, settings: GeneratorSettings, name: str | None = None) -> None:
        self.settings = settings
        self.name = name or _describe(settings)
        self.max_agents: int = ends(settings.trains)[1]
        self._scenes = settings.scene if isinstance(settings.scene, tuple) else (settings.scene,)
        self._speeds = np.array([Fraction(v).limit_denominator(100).as_integer_ratio() for v in settings.speeds])
        self._map = _load_map(settings)
        for scene in self._scenes:
            self._check_scene(scene)

    def draw(self, seed: int) -> Scenario:
        settings, rng = self.settings, np.random.default_rng(seed)
        network = self._map or _pool_network(
            ends(settings.stations),
            ends(settings.single_track),
            settings.compact,
            settings.network_seed,
            int(rng.integers(settings.networks)),
        )
        table = scene_platforms(network, self._scenes[rng.integers(len(self._scenes))])
        trains, factor = pick(settings.trains, rng), pick(settings.travel_factor, rng)
        demand = Demand(trains, ends(settings.line_length), self._speeds, factor)
        if settings.period is None:
            timetable = one_off_timetable(table, demand, rng)
        else:
            timetable = periodic_timetable(table, demand, pick(settings.period, rng), rng)
        if timetable.max_steps > MAX_STEPS:
            raise InputError(f"{self.name}: the lines are too long or slow for the limit of {MAX_STEPS} steps")
        delays = Malfunctions(pick(settings.departure_delay_rate, rng), *DEPARTURE_DELAY, at_stops=True)
        rate, durations = pick(settings.malfunction_rate, rng), ends(settings.malfunction_duration)
        # With a block of its own, the episode's generator need not run through a million draws to make one.
        breakdowns = Malfunctions(rate, *durations, block_state=RandomState.draw(rng))
        malfunctions = tuple(kind for kind in (delays, breakdowns) if kind.rate > 0)
        scenario = Scenario(self.name, network, *timetable, malfunctions, RandomState.draw(rng))
        durations_closed = [pick(settings.closure_duration, rng) for _ in range(pick(settings.closures, rng))]
        closures = tuple(_closure(scenario, duration, rng) for duration in durations_closed)
        return replace(scenario, closures=closures) if closures else scenario

    def _check_scene(self, scene: str | None) -> None:
        if self._map is None:
            place, known = "a generated network", list(REGIONS)
            stations = ends(self.settings.stations)[0]
            stations = stations if scene is None else region_size(stations)
        else:
            place = str(self.settings.stations_file or self.settings.map)
            known = sorted({name for station in self._map.stations for name in station.scenes})
            stations = len(scene_nodes(self._map, scene))
        if scene is not None:
            if scene not in known:
                raise InputError(f"{place} has no scene {scene!r}; it has {', '.join(known) or 'none'}")
            place = f"scene {scene!r} of {place}"
        if stations < (stops := ends(self.settings.line_length)[0]):
            raise InputError(f"{place} has too few stations ({stations}) for a line_length of {stops}")
        if self._map is not None and not scene_platforms(self._map, scene).has_line():
            raise InputError(f"{place} has no station from which a train can reach another")


def _closure(scenario: Scenario, duration: int, rng: np.random.Generator) -> Closure:
    """On a train's way to its first stop, and in force when that train would get there."""
    network, train = scenario.network, scenario.train(int(rng.integers(scenario.agent_count)))
    rows = network.distances.rows(np.array(train.stops[1].platforms))
    to_go, (node,) = network.distances.cells[rows].min(axis=0), train.stops[0].platforms
    cells = int(rng.integers(to_go[node]))
    for _ in range(cells):
        node = min((beyond for beyond in network.nodes["exits"][node] if beyond != NOWHERE), key=to_go.__getitem__)
    first = max(train.stops[0].earliest_departure + int(cells / train.top_speed) - int(rng.integers(duration)), 1)
    row, column, _ = network.places[node].tolist()
    return Closure(((row, column),), first, first + duration - 1)


def _load_map(settings: GeneratorSettings) -> Network | None:
    if settings.map is None:
        if settings.stations_file is not None:
            raise InputError(f"{settings.stations_file}: a stations_file needs a map")
        return None
    for field in NETWORK_FIELDS:
        if getattr(settings, field) != GeneratorSettings.model_fields[field].default:
            raise InputError(f"{settings.map}: {field} is a setting of generated networks and cannot go with a map")
    return reading.read_map(settings.map, settings.stations_file)


def _table_bytes(network: Network) -> int:
    """What its two distance tables take once both headings of every platform are in them."""
    return 2 * 4 * len(network.nodes) * sum(2 * len(station.platforms) for station in network.stations)


@cachetools.cached(cachetools.LRUCache(CACHE_BYTES, _table_bytes))
def _pool_network(
    stations: tuple[int, int], single_track: tuple[float, float], compact: bool, pool: int, index: int
) -> Network:
    rng = np.random.default_rng(np.random.SeedSequence(pool, spawn_key=(index,)))
    generate = generate_compact_network if compact else generate_network
    return generate(pick(stations, rng), rng.uniform(*single_track), rng)


def _describe(settings: GeneratorSettings) -> str:
    parts = [
        settings.map.stem if settings.map else f"{span(settings.stations)} stations",
        "+".join(settings.scene) if isinstance(settings.scene, tuple) else settings.scene,
        "1 train" if ends(settings.trains) == (1, 1) else f"{span(settings.trains)} trains",
        settings.compact and "compact",
        settings.period and f"every {span(settings.period)}",
        ends(settings.malfunction_rate)[1] and "breakdowns",
        ends(settings.departure_delay_rate)[1] and "delays",
        ends(settings.closures)[1] and "closures",
    ]
    return ", ".join(str(part) for part in parts if part)
