"""The source of generated scenarios."""

from dataclasses import dataclass

import cachetools
import numpy as np

from wayside_envs.ranges import pick, span
from wayside_envs.signals.generators.flows import Pattern, draw_pattern, walk_routes
from wayside_envs.signals.generators.networks import build_network
from wayside_envs.signals.generators.settings import GeneratorSettings, NetworkSettings
from wayside_envs.signals.generators.timing import Timings, flow_ratios, saturation, with_plans
from wayside_envs.signals.scenario import (
    BUS,
    MIXED_TRAFFIC,
    NONE,
    OBSTRUCTION,
    STEP,
    STOP,
    VEHICLE,
    WALKER,
    Network,
    Scenario,
)

CLEARING = np.array([1.4, 1.0, 0.6])
"""How fast a queue of each kind leaves, beside one of cars."""
PEAK_WIDTH = 0.2
"""As a share of the episode."""
BURST_STEPS = 6
PACE_SPREAD = 0.1
OBSTRUCTION_STEPS = (3, 10)
COMPLIANCE_MEMORY, COMPLIANCE_SPREAD = 0.9, 0.3
"""From step to step; and as a share of the mean's distance from 1."""
CACHED_LANES = 2_000_000
STOP_CHANCE, STOP_ROAD, DWELL = 0.4, 80.0, (10, 30)
"""A bus stops halfway along this share of the roads that are longer than these metres, for these seconds."""
SUBLANE_TRAFFIC = MIXED_TRAFFIC.copy()
SUBLANE_TRAFFIC[["length", "gap", "headway", "width"]][:2] = [(1.9, 0.8, 1.0, 0.33), (4.5, 1.5, 1.0, 0.66)]
SUBLANE_CLEARING = np.array([2.5, 1.0, 0.6])


@dataclass(frozen=True)
class GeneratedSource:
    settings: GeneratorSettings
    title: str = ""
    graded: bool = False

    @property
    def name(self) -> str:
        settings = self.settings
        return self.title or f"{span(settings.rows)} x {span(settings.columns)}, load {span(settings.load)}"

    @property
    def max_agents(self) -> int:
        return self.settings.most_intersections

    def draw(self, seed: int) -> Scenario:
        settings, rng = self.settings, np.random.default_rng(seed)
        shape = NetworkSettings.model_construct(**{key: getattr(settings, key) for key in NetworkSettings.model_fields})
        network, pattern, ratios = _pool_network(shape, settings.network_seed, int(rng.integers(settings.networks)))
        bikes, trucks, profile = pick(settings.bikes, rng), pick(settings.trucks, rng), _profile(settings, rng)
        mix = np.array([bikes, max(0, 1 - bikes - trucks), trucks])
        # A stream of its own, so that these settings leave the rest of a seed's traffic as it is.
        more = rng.spawn(1)[0]
        yellow, has_sublanes = pick(settings.yellow, more), more.random() < pick(settings.sublanes, more)
        timings = Timings(pick(settings.min_green, more), yellow, yellow + pick(settings.all_red, more))
        profile *= pick(settings.load, rng) / saturation(network, ratios, timings) / profile.max()
        network = with_plans(network, ratios * (profile.mean() + profile.max()) / 2, timings)
        clearing = SUBLANE_CLEARING if has_sublanes else CLEARING
        vehicles, routes = _draw_traffic(settings, pattern, profile / (mix / clearing).sum(), mix, rng)
        stops = _add_buses(pick(settings.buses, more), vehicles, routes, network, more)
        return Scenario(
            name=self.name,
            network=network,
            vehicles=vehicles,
            routes=routes,
            steps=settings.steps,
            seed=int(rng.integers(2**63)),
            start_hour=settings.start_hour,
            min_green=timings.min_green,
            types=SUBLANE_TRAFFIC if has_sublanes else MIXED_TRAFFIC,
            stops=stops,
            walkers=_draw_walkers(pick(settings.pedestrians, more), settings.steps * STEP, network, more),
            has_detectors=more.random() < pick(settings.detectors, more),
            is_stepped=more.random() < pick(settings.uncontrolled, more),
            pushy=pick(settings.pushy, more),
            compliance=_draw_compliance(pick(settings.compliance, rng), settings.steps, len(network.names), rng),
            obstructions=_draw_obstructions(pick(settings.obstructions, rng), settings.steps, network, rng),
            noise=pick(settings.noise, rng),
            graded=self.graded,
        )


@cachetools.cached(cachetools.LRUCache(CACHED_LANES, lambda kept: len(kept[0].lanes) + 100))
def _pool_network(shape: NetworkSettings, pool: int, index: int) -> tuple[Network, Pattern, np.ndarray]:
    rng = np.random.default_rng(np.random.SeedSequence(pool, spawn_key=(index,)))
    layout = build_network(shape, rng)
    pattern = draw_pattern(layout, shape.turning, rng)
    return layout.network, pattern, flow_ratios(layout.network, pattern.flows)


def _profile(settings: GeneratorSettings, rng: np.random.Generator) -> np.ndarray:
    """By step: the factor on the demand."""
    bump = np.exp(-(((np.linspace(0, 1, settings.steps) - 0.5) / PEAK_WIDTH) ** 2))
    profile = 1 + (pick(settings.peak, rng) - 1) * bump
    for first, end, factor in settings.surges:
        profile[first:end] = np.maximum(profile[first:end], factor)
    return profile


def _draw_traffic(
    settings: GeneratorSettings, pattern: Pattern, profile: np.ndarray, mix: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Poisson arrivals at every entry."""
    spread = pick(settings.bursts, rng)
    bursts = rng.lognormal(-(spread**2) / 2, spread, (settings.steps // BURST_STEPS + 1, len(pattern.entries)))
    counts = rng.poisson(STEP * np.outer(profile, pattern.rates) * bursts[np.arange(settings.steps) // BURST_STEPS])
    steps, entries = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), len(pattern.entries))
    times = STEP * (steps + rng.random(len(steps)))
    order, vehicles = times.argsort(), np.zeros(len(times), VEHICLE)
    routes, firsts = walk_routes(pattern, pattern.entries[entries[order]], rng)
    vehicles["departure"], vehicles["first_leg"], vehicles["end_leg"] = times[order], firsts[:-1], firsts[1:]
    vehicles["type"] = rng.choice(len(mix), len(times), p=mix / mix.sum())
    vehicles["pace"], vehicles["entry_speed"] = rng.normal(1, PACE_SPREAD, len(times)).clip(0.7, 1.3), 1
    first, end = settings.emergency_window
    vehicles["emergency"] = (
        (rng.random(len(times)) < pick(settings.emergencies, rng)) & (first <= steps) & (steps < end)
    )
    return vehicles, routes


def _add_buses(
    share: float, vehicles: np.ndarray, routes: np.ndarray, network: Network, rng: np.random.Generator
) -> np.ndarray:
    """Turns some of the vehicles into buses, and returns their stops."""
    if not share:
        return np.zeros(0, STOP)
    is_bus, lengths = rng.random(len(vehicles)) < share, network.lanes["length"][network.first_lane[:-1]]
    has_stop = (lengths > STOP_ROAD) & (rng.random(len(lengths)) < STOP_CHANCE)
    owners = np.repeat(np.arange(len(vehicles)), vehicles["end_leg"] - vehicles["first_leg"])
    legs = np.flatnonzero(is_bus[owners] & has_stop[routes])
    stops = np.zeros(len(legs), STOP)
    stops["leg"], stops["position"] = legs - vehicles["first_leg"][owners[legs]], lengths[routes[legs]] / 2
    stops["duration"] = rng.uniform(*DWELL, len(legs))
    vehicles["first_stop"], vehicles["end_stop"] = (legs.searchsorted(vehicles[at]) for at in ("first_leg", "end_leg"))
    vehicles["type"][is_bus] = BUS
    return stops


def _draw_walkers(hourly: float, seconds: int, network: Network, rng: np.random.Generator) -> np.ndarray:
    crossings = np.flatnonzero(network.links["is_walk"])
    walkers = np.zeros(rng.poisson(hourly / 3600 * seconds * len(crossings)), WALKER)
    walkers["time"] = np.sort(rng.integers(seconds, size=len(walkers)))
    walkers["link"] = rng.choice(crossings, len(walkers))
    return walkers


def _draw_compliance(mean: float, steps: int, intersections: int, rng: np.random.Generator) -> np.ndarray:
    if mean == 1:
        return np.ones((0, 0), np.float32)
    drift = rng.normal(0, COMPLIANCE_SPREAD * (1 - mean), (steps, intersections))
    for step in range(1, steps):
        drift[step] = COMPLIANCE_MEMORY * drift[step - 1] + (1 - COMPLIANCE_MEMORY**2) ** 0.5 * drift[step]
    return (mean + drift).clip(0, 1).astype(np.float32)


def _draw_obstructions(chance: float, steps: int, network: Network, rng: np.random.Generator) -> np.ndarray:
    lanes = np.flatnonzero(network.lane_signal != NONE)
    obstructions = np.zeros(rng.binomial(steps * len(lanes), chance), OBSTRUCTION)
    obstructions["lane"] = rng.choice(lanes, len(obstructions))
    obstructions["start"] = STEP * rng.integers(steps, size=len(obstructions))
    lengths = rng.integers(*OBSTRUCTION_STEPS, size=len(obstructions), endpoint=True)
    obstructions["end"] = obstructions["start"] + STEP * lengths
    return obstructions
