"""What users can set about generated scenarios."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from wayside_envs.contract import Settings
from wayside_envs.ranges import Ranged, ends
from wayside_envs.signals.scenario import STEP, YELLOW

MAX_INTERSECTIONS, MAX_STEPS = 1024, 1080

Phasing = Literal["permissive", "lagging", "protected", "split", "leading", "dual"]
Share = Annotated[float, Field(ge=0, le=1)]
Side = Annotated[int, Field(ge=1, le=MAX_INTERSECTIONS)]
Step = Annotated[int, Field(ge=0, le=MAX_STEPS)]
Factor = Annotated[float, Field(ge=1, le=10)]


class NetworkSettings(Settings):
    rows: Ranged[Side] = 3
    """With one row, the network is an arterial, whose main street has the most lanes that `lanes` allows."""
    columns: Ranged[Side] = 3
    spacing: Ranged[Annotated[float, Field(ge=30, le=2000)]] = 300.0
    """Metres between streets. A range is drawn from for each block, evenly on a logarithmic scale."""
    lanes: Ranged[Annotated[int, Field(ge=1, le=4)]] = 2
    """In each direction, drawn for each street."""
    speed: Ranged[Annotated[float, Field(ge=5, le=30)]] = 13.9
    """In metres a second, drawn for each street."""
    pockets: Ranged[Share] = 1.0
    """The share of approaches that end with an extra lane for turning left."""
    turning: Ranged[Annotated[float, Field(ge=0.01, le=0.5)]] = 0.15
    """The share of an approach's vehicles that take each turn, drawn for each turn."""
    phasing: Annotated[tuple[Phasing, ...], Field(min_length=1)] = ("lagging", "protected")
    """How a street's two directions share the green, drawn for each street at each signal."""
    irregularity: Ranged[Share] = 0.0
    """How common missing arms, fifth arms, junctions without a signal, right-turn arrows and uneven traffic are."""
    side_streets: Ranged[Share] = 0.0
    """The share of streets, after the first in each direction, that have one lane, little traffic and no signals."""
    close_pairs: Ranged[Share] = 0.0
    """The chance that two north-south streets are only 30 to 50 m apart, as the two halves of a boulevard are."""
    joined: Ranged[Share] = 0.0
    """The chance that two signals within 100 m of each other are one, with stop lines at both junctions."""
    crossings: Ranged[Share] = 0.0
    """The share of the signals that have a pedestrian crossing on each arm."""
    exclusive: Ranged[Share] = 0.0
    """The share of those whose pedestrians have a phase of their own. Elsewhere they go with the parallel traffic."""
    left_hand: bool = False
    """Whether traffic keeps to the left. The town is then the mirror image of the usual one."""
    cross_traffic: bool = True
    """Without it, only the north-south streets exist, and the east-west phase serves nobody."""


class GeneratorSettings(NetworkSettings):
    """Grids and arterials. A range is drawn from for each network or scenario, unless its setting says otherwise."""

    networks: int = Field(64, ge=1, le=1_000_000)
    """How many networks the scenarios are spread over."""
    network_seed: int = Field(0, ge=0, lt=2**32)
    """Which pool of networks that is. Pools with different seeds share none."""
    steps: int = Field(360, ge=1, le=MAX_STEPS)
    load: Ranged[Annotated[float, Field(gt=0, le=2)]] = 0.8
    """Demand over capacity at the busiest time, at the intersection that is busier than nine in ten."""
    peak: Ranged[Factor] = 1.5
    """How many times higher demand is in the middle of the episode than at its ends."""
    surges: Annotated[tuple[tuple[Step, Step, Factor], ...], Field(max_length=20)] = ()
    """Each is a first step, an end step and a factor on the demand. Where they overlap, the highest holds."""
    bursts: Ranged[Share] = 0.0
    """The spread of the logarithm of each entry's demand, from one minute to the next."""
    bikes: Ranged[Annotated[float, Field(ge=0, le=0.7)]] = 0.0
    trucks: Ranged[Annotated[float, Field(ge=0, le=0.3)]] = 0.0
    compliance: Ranged[Share] = 1.0
    """The mean, about which each intersection's compliance wanders."""
    obstructions: Ranged[Annotated[float, Field(ge=0, le=0.1)]] = 0.0
    """The chance in each step that one starts on an approach."""
    emergencies: Ranged[Share] = 0.0
    """The share of the vehicles that depart in `emergency_window` that are emergency vehicles."""
    emergency_window: tuple[Step, Step] = (0, MAX_STEPS)
    noise: Ranged[Annotated[float, Field(ge=0, le=0.5)]] = 0.0
    """The chance that the sensors miss a vehicle in a step, and the relative error of the distances."""
    min_green: Ranged[Annotated[int, Field(ge=4, le=30)]] = STEP - YELLOW
    yellow: Ranged[Annotated[int, Field(ge=3, le=6)]] = YELLOW
    all_red: Ranged[Annotated[int, Field(ge=0, le=4)]] = 0
    pedestrians: Ranged[Annotated[float, Field(ge=0, le=2000)]] = 60.0
    """In an hour, at each crossing."""
    buses: Ranged[Annotated[float, Field(ge=0, le=0.2)]] = 0.0
    """The share of the vehicles that are buses, which stop in their lane on some roads."""
    sublanes: Ranged[Share] = 0.0
    """The chance that an episode's bikes filter through queues and ride abreast."""
    pushy: Ranged[Share] = 0.0
    """The share of drivers who enter a junction as long as the vehicles beyond it still move, and so may block it."""
    uncontrolled: Ranged[Share] = 0.0
    """The chance that an episode has the tasks' protocol and no controller, so that a policy learns that too."""
    detectors: Ranged[Share] = 0.0
    """The chance that an episode has only loop detectors and push buttons, whatever the option `sensors`."""
    start_hour: float = Field(7.5, ge=0, lt=24)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (count := self.most_intersections) > MAX_INTERSECTIONS:
            raise ValueError(f"rows times columns is {count:,}, and the limit is {MAX_INTERSECTIONS:,} intersections")
        if any(first > end for first, end, *_ in (*self.surges, self.emergency_window)):
            raise ValueError("a surge or the emergency_window ends before its first step")
        return self

    @property
    def most_intersections(self) -> int:
        return ends(self.rows)[1] * ends(self.columns)[1]
