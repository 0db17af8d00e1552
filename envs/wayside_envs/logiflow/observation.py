"""What a policy sees and may do. Loads are read only through `seen_load`, which hides what the task hides."""

import numpy as np

from wayside_envs.compiled import inline, kernel
from wayside_envs.contract import Spec
from wayside_envs.logiflow.dynamics import ARC_ENDS, LINKED, TIER, drain_at, most_volume, severity_at, travel_time
from wayside_envs.logiflow.scene import LONGEST_TRAVEL, Scene
from wayside_envs.logiflow.score import secured
from wayside_envs.logiflow.tasks import ARCS, BLOCKING, FIRST_DC, FIRST_WAREHOUSE, NODES, NORTH, RETAIL, TASKS, WEIGHTS

SENDERS, HORIZON = NORTH, LONGEST_TRAVEL + 1
"""The size of a forecast: the load of each node above retail, now and at each of the next moves."""
SHOWN = 4
"""The moves of the forecast that are common features."""
UNIT = 30.0
"""Volumes are shown as shares of this."""

COMMON = (
    *TASKS,
    *("time_left", "end_near", "still_needed", "target_near", "pressure", "order"),
    *(f"supplier_{node}" for node in range(FIRST_WAREHOUSE)),
    *(f"load_{node}+{ahead}" for node in range(FIRST_WAREHOUSE, SENDERS) for ahead in range(SHOWN)),
    *(f"severity_{node}" for node in range(SENDERS)),
)
OWN = (
    *("from_supplier", "from_warehouse", "from_dc", "volume", "left_behind", "travel", "too_late"),
    *(
        "sender+1",
        "sender+2",
        "sender+3",
        "receiver_on_arrival",
        "receiver_after",
        "receiver_drain",
        "receiver_severity",
    ),
)
SPEC = Spec(
    observation_size=len(COMMON) + len(ARCS) * len(OWN),
    summary_size=1,
    actions=tuple(f"{source}>{dest}" for source, dest in ARCS),
    groups=("controller",),
    action_features=len(OWN),
    features=COMMON,
    action_feature_names=OWN,
    reward_parts=tuple(WEIGHTS),
)
_COMMON, _OWN, _TASKS = len(COMMON), len(OWN), len(TASKS)

_HOP = LINKED | LINKED.T | np.eye(NODES, dtype=bool)
NEARBY = (_HOP @ _HOP) @ (1 << np.arange(NODES))
"""The nodes within two hops of each node, as bits."""


@kernel
def visible(scene: Scene) -> int:
    """The nodes that the controller sees, as bits."""
    state, order = scene.state[0], scene.orders[scene.state[0].step]
    nodes = NEARBY[order.supplier] | 1 << order.retailer
    for index in range(state.disruption_count):
        nodes |= 1 << scene.disruptions[index].node
    for index in range(min(4, state.parcel_count)):
        nodes |= 1 << scene.parcels[index].source | 1 << scene.parcels[index].dest
    return nodes


@kernel
def seen_load(scene: Scene, node: int, nodes: int) -> float:
    """What the node holds at the time of the move, with the coming order. A hidden node counts as empty."""
    state = scene.state[0]
    return state.loads[node] * (nodes >> node & 1) + state.order_volume * (node == scene.orders[state.step].supplier)


@inline
def full_volume(scene: Scene, load: float) -> float:
    """What an action sends: all that a valid move can."""
    return min(np.floor(100 * load + 1e-6) / 100, most_volume(scene.state[0].order_volume))


@kernel
def observe(scene: Scene, forecast: np.ndarray, observation: np.ndarray, mask: np.ndarray) -> None:
    """An arc is allowed if its sender is seen to have freight and to be open. With none, the order's arcs are."""
    _foresee(scene, forecast)
    for index in range(len(observation)):
        observation[index] = 0
    _describe_network(scene, forecast, observation)
    allowed = 0
    for arc in range(len(ARC_ENDS)):
        source = ARC_ENDS[arc, 0]
        mask[arc] = forecast[source, 0] >= 0.01 and severity_at(scene, source) < BLOCKING
        allowed += mask[arc]
    for arc in range(len(ARC_ENDS)):
        source, dest = ARC_ENDS[arc, 0], ARC_ENDS[arc, 1]
        mask[arc] |= not allowed and source == scene.orders[scene.state[0].step].supplier
        if mask[arc]:
            _describe_arc(scene, forecast, source, dest, observation[_COMMON + arc * _OWN :])


@inline
def _foresee(scene: Scene, forecast: np.ndarray) -> None:
    """Loads if nothing more were sent, from the parcels under way and the drains."""
    state, nodes = scene.state[0], visible(scene)
    for node in range(SENDERS):
        for ahead in range(HORIZON):
            forecast[node, ahead] = 0
    for index in range(state.parcel_count):
        parcel = scene.parcels[index]
        if TIER[parcel.dest] != RETAIL:
            forecast[parcel.dest, parcel.remaining_steps] += parcel.volume
    for node in range(SENDERS):
        forecast[node, 0] = seen_load(scene, node, nodes)
        for ahead in range(1, HORIZON):
            load = forecast[node, ahead - 1] + forecast[node, ahead]
            forecast[node, ahead] = max(0.0, load - drain_at(scene, node, ahead - 1)) if load else 0.0


@inline
def _describe_network(scene: Scene, forecast: np.ndarray, out: np.ndarray) -> None:
    state = scene.state[0]
    steps_left, needed = state.steps - state.step, max(0.0, state.target_delivered - secured(scene))
    out[state.difficulty] = 1
    time = (steps_left / 50, max(0.0, 1 - steps_left / 16))
    need = (needed / 150, max(0.0, 1 - needed / (2 * UNIT)))
    at = _put(out, _TASKS, (*time, *need, 4 * state.pressure, state.order_volume / UNIT))
    for node in range(SENDERS):
        for ahead in range(1 if node < FIRST_WAREHOUSE else SHOWN):
            at = _put(out, at, (forecast[node, ahead] / UNIT,))
    for node in range(SENDERS):
        at = _put(out, at, (severity_at(scene, node),))


@inline
def _describe_arc(scene: Scene, forecast: np.ndarray, source: int, dest: int, out: np.ndarray) -> None:
    state, load, travel = scene.state[0], forecast[source, 0], travel_time(scene, source, dest)
    volume, onward = full_volume(scene, load), 7 if dest < FIRST_DC else 3 if dest < NORTH else 0
    out[TIER[source]] = 1
    too_late = 1.0 if state.step + travel + onward > state.steps else 0.0
    at = _put(out, 3, (volume / UNIT, (load - volume) / UNIT, (travel - 3) / 3, too_late))
    at = _put(out, at, (forecast[source, 1] / UNIT, forecast[source, 2] / UNIT, forecast[source, 3] / UNIT))
    if TIER[dest] == RETAIL:
        return
    drain = drain_at(scene, dest, travel - 1)
    after = max(0.0, forecast[dest, travel - 1] + volume - drain)
    _put(out, at, (forecast[dest, travel - 1] / UNIT, after / UNIT, drain / 10, severity_at(scene, dest)))


@inline
def _put(out: np.ndarray, at: int, values: tuple[float, ...]) -> int:
    for index in range(len(values)):
        out[at + index] = values[index]
    return at + len(values)
