"""The published action and observation."""

from typing import NamedTuple

from typing_extensions import TypedDict  # Pydantic needs this one before Python 3.12.


class Move(NamedTuple):
    source_node: int
    dest_node: int
    shipment_volume: float | None = None
    """None stands for the volume of the coming order."""


class Disruption(TypedDict):
    node: int
    kind: str
    severity: float
    remaining_steps: int


class Shipment(TypedDict):
    source: int
    dest: int
    volume: float
    remaining_steps: int


class Observation(TypedDict):
    """What the controller knows before a move. It is plain data, fit for JSON."""

    task_id: str
    step_count: int
    max_steps: int
    visible_node_ids: list[int]
    observed_node_loads: list[float | None]
    """None for a hidden node."""
    node_capacities: list[float | None]
    active_disruptions: list[Disruption]
    in_transit_shipments: list[Shipment]
    pending_source_node: int
    """Where the coming order lands, just before the move."""
    incoming_load: float
    event: str
    preferred_retailer: int
    priority_backlog: int
    dynamic_pressure: float
    cumulative_score: float
    last_reward: float
