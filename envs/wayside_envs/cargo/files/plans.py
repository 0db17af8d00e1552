"""What happened in an episode, as a table for a spreadsheet."""

from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

import numpy as np

from wayside_envs.cargo.files.sources import PLAN_SUFFIX
from wayside_envs.cargo.files.tables import write_table
from wayside_envs.cargo.files.times import DatedScenario
from wayside_envs.cargo.scenario import MODES, WAITS, Plan, Scenario

SHIPMENT_COLUMNS = "shipment", "status", "tonnes", "origin", "destination", "release", "deadline", "hours_late"
LEG_COLUMNS = "leg", "service", "mode", "from", "to", "departure", "arrival", "waited", "waited_for", "cost", "carbon"


def write_plan(scenario: Scenario, plan: Plan, stem: Path) -> None:
    """A row for each leg, and one for each shipment that never left."""
    stem.parent.mkdir(parents=True, exist_ok=True)
    write_table(stem.with_name(stem.name + PLAN_SUFFIX), SHIPMENT_COLUMNS + LEG_COLUMNS, _rows(scenario, plan))


def _rows(scenario: Scenario, plan: Plan) -> Iterator[list[object]]:
    network, names = scenario.network, scenario.network.names
    journeys = np.split(plan.legs, np.searchsorted(plan.legs["shipment"], np.arange(1, scenario.agent_count)))
    for number, (shipment, size, legs) in enumerate(zip(scenario.shipments, plan.sizes, journeys, strict=True)):
        status, end = _outcome(scenario, shipment, legs)
        facts = [
            scenario.shipment_names[number] if scenario.shipment_names else number,
            *(status, _number(size), names[shipment["origin"]], names[shipment["destination"]]),
            _time(scenario, shipment["release"]),
            _time(scenario, shipment["deadline"]) if shipment["deadline"] < network.steps else None,
            _number(max(0, end - shipment["deadline"]) * network.step_hours),
        ]
        if not len(legs):
            yield facts + [None] * len(LEG_COLUMNS)
        ready = shipment["release"]
        for place, leg in enumerate(legs, 1):
            service, waited = network.services[leg["service"]], leg["departure"] - ready
            terminal = network.terminals[service["destination"]]
            transfers = place < len(legs) or status == "undelivered"
            yield [
                *(*facts, place, network.service_names[leg["service"]], MODES[service["mode"]]),
                *(names[service["origin"]], names[service["destination"]]),
                *(_time(scenario, leg["departure"]), _time(scenario, leg["arrival"])),
                *(_number(waited * network.step_hours), WAITS[leg["wait"]] if waited else None),
                _number(size * (service["cost"] + transfers * terminal["transfer_cost"])),
                _number(size * service["carbon"]),
            ]
            ready = leg["arrival"] + terminal["transfer_steps"]


def _outcome(scenario: Scenario, shipment: np.void, legs: np.ndarray) -> tuple[str, int]:
    """The status, and the step at which the shipment ends."""
    place = scenario.network.services["destination"][legs["service"][-1]] if len(legs) else shipment["origin"]
    if place not in (shipment["destination"], shipment["alternative"]):
        return "undelivered", scenario.network.steps
    end = int(legs["arrival"][-1])
    if place != shipment["destination"]:
        return "diverted", end
    return "late" if end > shipment["deadline"] else "on time", end


def _time(scenario: Scenario, step: int) -> object:
    hours = int(step) * scenario.network.step_hours
    if isinstance(scenario, DatedScenario) and scenario.start:
        return (scenario.start + timedelta(seconds=round(hours * 3600))).isoformat(" ", "minutes")
    return _number(hours)


def _number(value: float) -> float:
    """Two decimals, since a spreadsheet that expects a decimal comma would take 1.234 for a thousand."""
    rounded = round(float(value), 2)
    return int(rounded) if rounded.is_integer() else rounded
