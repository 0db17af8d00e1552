"""Reading a running Flatland environment. Its random state and its malfunction generators are never touched."""

import pickle

import numpy as np
from flatland.envs.rail_env import RailEnv

from wayside_envs.errors import InputError
from wayside_envs.rail.files.pickles import decode
from wayside_envs.rail.files.saved import SavedEnvironment
from wayside_envs.rail.lockstep import Lockstep
from wayside_envs.rail.network import DO_NOTHING, NOWHERE, STOP, Cell, Network
from wayside_envs.rail.scenario import Scenario
from wayside_envs.rail.state import BROKEN, BROKEN_OFF_MAP, DONE, MOVING, READY, STOPPED

STATES = ("waiting", "ready", "broken off the map", "moving", "stopped", "broken", "done")

Standing = tuple[int, tuple[Cell, int] | None, int]
"""A train's state, its cell and heading, and the steps of malfunction that it has left."""


class DivergenceError(RuntimeError):
    """Flatland is not where our actions should have brought it, so the interlocking can no longer vouch for safety."""


def read_scenario(env: RailEnv) -> Scenario:
    """The map and timetable of an episode, and where its trains are, through the reader of Flatland's files."""
    if env.acceleration_delta < 1 or env.braking_delta > -1:
        raise InputError("gradual acceleration and braking (acceleration_delta, braking_delta) are not modelled")
    if not env.remove_agents_at_target:
        raise InputError("trains that stay at their target (remove_agents_at_target=False) are not modelled")
    public = {
        "grid": env.rail.grid,
        "level_free_positions": env.resource_map.level_free_positions,
        "agents": [agent.to_agent() for agent in env.agents],
        "max_episode_steps": env._max_episode_steps,
        "elapsed_steps": env._elapsed_steps,
    }
    saved = SavedEnvironment(decode(pickle.dumps(public)))
    return saved.scenario("Flatland", Network(*saved.track()))


def follow(env: RailEnv, mirror: Lockstep, actions: np.ndarray) -> None:
    """Have the mirror take the step that Flatland has just taken, and check that both came to the same."""
    theirs = [
        (agent.state, agent.current_configuration, agent.malfunction_handler.malfunction_down_counter)
        for agent in env.agents
    ]
    closed = closed_cells(env, mirror.network)
    if closed != mirror.closed:
        # An effect can change the map before or after the trains move. One that tried to use the cells tells which.
        lost, back = closed - mirror.closed, mirror.closed - closed
        was_lost = not _states_after_trying(lost, mirror, actions, theirs).isdisjoint((STOPPED, READY))
        was_back = not _states_after_trying(back, mirror, actions, theirs).isdisjoint((MOVING, DONE))
        mirror.close(mirror.closed.union(lost if was_lost else ()).difference(back if was_back else ()))
    mirror.advance({index: left for index, (state, _, left) in enumerate(theirs) if state in (BROKEN, BROKEN_OFF_MAP)})
    mirror.close(closed)
    trains = mirror.scene.railway.trains
    expected = zip(trains["state"].tolist(), trains["node"].tolist(), trains["down"].tolist(), strict=True)
    for index, ((state, node, left), found) in enumerate(zip(expected, theirs, strict=True)):
        place = None
        if node != NOWHERE:
            row, column, heading = mirror.network.places[node].tolist()
            place = (row, column), heading
        # The counter of a train that is done runs on, to no effect.
        if (state, place) != found[:2] or (left != found[2] and state != DONE):
            raise DivergenceError(
                f"after step {mirror.step}, Flatland has train {index} {_describe(found)}, but it should be "
                f"{_describe((state, place, left))}; the actions were changed, or the environment has an effect "
                "that Wayside does not model"
            )


def closed_cells(env: RailEnv, network: Network) -> frozenset[Cell]:
    """Those that have lost some of their track since the network was read."""
    rows, columns, _ = network.places.T
    lost = network.grid[rows, columns] & ~env.rail.grid[rows, columns].astype(np.uint16)
    return frozenset((row, column) for row, column, _ in network.places[lost != 0].tolist())


def _states_after_trying(
    cells: frozenset[Cell], mirror: Lockstep, actions: np.ndarray, theirs: list[Standing]
) -> set[int]:
    """Flatland's states of the trains that were told to move in or into these cells."""
    trains, network = mirror.scene.railway.trains, mirror.network
    nodes = [node for cell in cells for node in network.nodes_in(cell)]
    here = np.where(trains["node"] == NOWHERE, trains["start"], trains["node"])
    touches = np.isin(here, nodes) | np.isin(network.nodes["after"][here, actions], nodes)
    tries = (actions != STOP) & ((actions != DO_NOTHING) | (trains["state"] == MOVING))
    return {theirs[index][0] for index in np.flatnonzero(touches & tries)}


def _describe(standing: Standing) -> str:
    state, place, left = standing
    where = "" if place is None else f" at ({place[0][0]}, {place[0][1]}) heading {'NESW'[place[1]]}"
    return STATES[state] + where + (f" with {left} steps of malfunction left" if left else "")
