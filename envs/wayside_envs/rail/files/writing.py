"""Scenarios as the pickles that Flatland 4.3.0 loads."""

import uuid
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

from wayside_envs.archives import fault
from wayside_envs.errors import InputError
from wayside_envs.rail.files import effects
from wayside_envs.rail.files.pickles import Instance, decode, encode
from wayside_envs.rail.files.reading import read_scenarios
from wayside_envs.rail.files.saved import AGENT_FIELDS
from wayside_envs.rail.files.sources import FORMATS
from wayside_envs.rail.files.values import inside, mapping
from wayside_envs.rail.network import NOWHERE
from wayside_envs.rail.scenario import Malfunctions, RandomState, Scenario, Standing, Train
from wayside_envs.rail.state import DONE, WAITING

_STEP_UTILS = "flatland.envs.step_utils"
_PLAYED = "played_by_wayside"
"""A key that Flatland passes over."""


def write_scenario(scenario: Scenario, path: Path) -> None:
    """Save a .pkl for `RailEnvPersister.load_new`. A file at that path is replaced whole or not at all."""
    with inside(path):
        _write(_environment(scenario), path)


def write_played(scenario: Scenario, path: Path) -> None:
    """Like `write_scenario`, but it replaces only what it wrote itself: the folder may be that of the originals."""
    content = _environment(scenario)
    present = _mapping_in(path) if path.exists() else {_PLAYED: True}
    if _PLAYED in present:
        with inside(path):
            _write(content | {_PLAYED: True}, path)
    elif present.get("np_random_state") is None or encode(_environment(read_scenarios(path)[0])) != encode(content):
        raise fault(path, "the scenario as played would replace this file; save the actions in another folder")


def _mapping_in(path: Path) -> dict[str, Any]:
    with suppress(InputError):
        return mapping(decode(FORMATS.file_source(path).data), "the file")
    return {}


def _write(content: dict[str, Any], path: Path) -> None:
    if path.suffix != ".pkl":
        raise InputError("the name must end in .pkl, or Flatland will not load it")
    data = encode(content)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(data)
        partial.replace(path)
    except OSError as error:
        with suppress(OSError):
            partial.unlink()
        raise InputError(f"cannot be written: {error.strerror}") from None


def _environment(scenario: Scenario) -> dict[str, Any]:
    places = [((row, column), heading) for row, column, heading in scenario.network.places.tolist()]
    drawn = (
        source
        for source in scenario.malfunctions
        if not (source.at_stops or source.is_conditional) and source.train is None
    )
    breakdowns = next(drawn, Malfunctions(0, 0, 0))
    standings = scenario.standings or [Standing(WAITING)] * scenario.agent_count
    closures = [{"cells": [*cells], "first_step": first, "last_step": last} for cells, first, last in scenario.closures]
    return {
        "grid": scenario.network.grid.tolist(),
        "level_free_positions": sorted((int(row), int(column)) for row, column in scenario.network.level_free),
        "agents": [_agent(index, scenario.train(index), standing, places) for index, standing in enumerate(standings)],
        # Only reported, as `malfunction_process_data`: the effects generator is what draws.
        "malfunction": Instance(
            "flatland.envs.malfunction_generators.MalfunctionProcessData", tuple(_parameters(breakdowns).values())
        ),
        "max_episode_steps": int(scenario.max_steps),
        "elapsed_steps": scenario.step,
        "dones": {**{index: standing.state == DONE for index, standing in enumerate(standings)}, "__all__": False},
        "closures": closures,
        "np_random_state": _random_state(scenario.random_state),
        "effects_generator": {"cls": effects.SEVERAL, "specs": {"args": list(map(_generator, scenario.malfunctions))}},
    }


def _agent(handle: int, train: Train, standing: Standing, places: list[tuple[tuple[int, int], int]]) -> Instance:
    groups = [[places[node] for node in stop.platforms] for stop in train.stops]
    first_speed = train.top_speed if train.first_speed is None else train.first_speed
    waiting = Instance(f"{_STEP_UTILS}.states.TrainState", (WAITING,))
    position, heading = (None, None) if standing.node == NOWHERE else places[standing.node]
    target = groups[-1][0] if standing.state == DONE else (None, None)
    fields = {
        "position": position,
        "direction": heading,
        "target_position": target[0],
        "target_direction": target[1],
        "arrival_time": 0 if standing.state == DONE else None,
        "initial_position": groups[0][0][0],
        "initial_direction": groups[0][0][1],
        "targets": tuple(groups[-1]),
        "moving": False,
        "earliest_departure": train.stops[0].earliest_departure,
        "latest_arrival": train.stops[-1].latest_arrival,
        "handle": handle,
        "speed_counter": _part(
            "speed_counter.SpeedCounter",
            speed=_fraction(first_speed),
            max_speed=_fraction(train.top_speed),
            distance=_fraction(standing.distance),
            is_cell_entry=standing.distance == 0,
        ),
        "action_saver": _part("action_saver.ActionSaver", saved_action=None),
        "state_machine": _part(
            "state_machine.TrainStateMachine",
            _initial_state=waiting,
            _state=Instance(waiting.name, (standing.state,)),
            st_signals=Instance(f"{_STEP_UTILS}.states.StateTransitionSignals"),
            next_state=None,
            previous_state=None,
        ),
        "malfunction_handler": _part(
            "malfunction_handler.MalfunctionHandler", _malfunction_down_counter=standing.down, num_malfunctions=0
        ),
        "waypoints": [
            [Instance("flatland.envs.rail_trainrun_data_structures.Waypoint", place) for place in group]
            for group in groups
        ],
        "waypoints_earliest_departure": [*(stop.earliest_departure for stop in train.stops[:-1]), None],
        "waypoints_latest_arrival": [None, *(stop.latest_arrival for stop in train.stops[1:])],
    }
    return Instance("flatland.envs.agent_utils.Agent", tuple(map(fields.get, AGENT_FIELDS)))


def _part(name: str, **state: Any) -> Instance:
    return Instance(f"{_STEP_UTILS}.{name}", (), state)


def _fraction(value: Fraction) -> Instance:
    return Instance("fractions.Fraction", (value.numerator, value.denominator))


def _generator(source: Malfunctions) -> dict[str, Any]:
    settings: dict[str, Any]
    if source.train is not None:
        settings = {"malfunctions": [[int(source.train), int(source.earliest), int(source.min_duration)]]}
        return {"cls": effects.SCHEDULED, "specs": {"kwargs": settings}}
    if source.is_conditional:
        limits = {"earliest_malfunction": int(source.earliest), "max_num_malfunctions": source.most}
        settings = _parameters(source) | limits | (effects.ON_MAP if source.on_map else {})
        return {"cls": effects.CONDITIONAL, "specs": {"kwargs": settings}}
    if source.at_stops:
        if source.block_state is not None or source.block_index:
            raise InputError("Flatland's files cannot hold departure delays whose draws have begun")
        settings = {**_parameters(source), "earliest_malfunction": int(source.earliest)}
        return {"cls": effects.DEPARTURE_DELAYS, "specs": {"kwargs": settings}}
    if source.earliest:
        raise InputError("Flatland's breakdowns have no earliest step; only departure delays do")
    settings = {
        "param_malfunction_gen": _parameters(source),
        "malfunction_cached_random_state": None if source.block_state is None else _random_state(source.block_state),
        "malfunction_rand_idx": int(source.block_index),
    }
    return {"cls": effects.BREAKDOWNS, "specs": {"kwargs": settings}}


def _parameters(source: Malfunctions) -> dict[str, float]:
    numbers = float(source.rate), int(source.min_duration), int(source.max_duration)
    return dict(zip(effects.PARAMETERS, numbers, strict=True))


def _random_state(state: RandomState) -> tuple[Any, ...]:
    return "MT19937", tuple(state.key.tolist()), int(state.position), 0, 0.0
