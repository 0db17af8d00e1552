"""What happened in an episode, as tables for a spreadsheet."""

from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

import numpy as np

from wayside_envs.cargo.files.columns import keyword
from wayside_envs.cargo.files.orders import Order, TabledScenario
from wayside_envs.cargo.files.sources import PLAN
from wayside_envs.cargo.scenario import MODES, WAITS, Plan, Scenario
from wayside_envs.spreadsheet import MAX_CELL, write_csv, write_workbook

LEG_COLUMNS = "leg", "service", "mode", "from", "to", "departure", "arrival", "waited", "waited_for", "cost", "carbon"
DEPARTURE_COLUMNS = "service", "mode", "from", "to", "departure", "arrival"

Cells = list[object]


def write_plan(scenario: Scenario, plan: Plan, stem: Path) -> None:
    """The legs as CSV, and as a workbook that also has the departures and their loads."""
    tables = _Tables(scenario if isinstance(scenario, TabledScenario) else TabledScenario(**vars(scenario)), plan)
    sheets = {"Plan": list(tables.legs()), "Departures": tables.departures(), "Loads": tables.loads()}
    stem.parent.mkdir(parents=True, exist_ok=True)
    write_csv(stem.with_name(f"{stem.name}{PLAN}.csv"), sheets["Plan"])
    write_workbook(stem.with_name(f"{stem.name}{PLAN}.xlsx"), sheets)


class _Tables:
    """Each starts with its header."""

    def __init__(self, scenario: TabledScenario, plan: Plan) -> None:
        self.scenario, self.network, self.plan = scenario, scenario.network, plan
        self.aboard: dict[tuple[int, int], list[tuple[int, bool]]] = {}
        """By step and stretch: each shipment, and whether it boards there."""
        for shipment, service, step in plan.legs[["shipment", "service", "departure"]].tolist():
            for place, (stretch, after) in enumerate(self.network.stretches(service)):
                self.aboard.setdefault((step + after, stretch), []).append((shipment, not place))

    def legs(self) -> Iterator[Cells]:
        """A row for each leg, and one for each shipment that never left."""
        scenario, names, plan = self.scenario, self.network.names, self.plan
        yield self._with_further(
            *("shipment", "status", scenario.unit.label, "origin", "destination", "release", "deadline", "hours_late"),
            *(*LEG_COLUMNS, "part", "note"),
        )
        journeys = np.split(plan.legs, np.searchsorted(plan.legs["shipment"], np.arange(1, scenario.agent_count)))
        for number, (shipment, size, legs) in enumerate(zip(scenario.shipments, plan.sizes, journeys, strict=True)):
            (status, end), order = self._outcome(shipment, legs), self._order(number)
            facts = [
                *(self._name(number), status, self._size(size), names[shipment["origin"]]),
                *(names[shipment["destination"]], self._time(shipment["release"])),
                self._time(shipment["deadline"]) if shipment["deadline"] < self.network.steps else None,
                _number(max(0, end - shipment["deadline"]) * self.network.step_hours),
            ]
            for cells in [*self._journey(shipment, size, legs, status)] or [[None] * len(LEG_COLUMNS)]:
                yield [*facts, *cells, order and order.part, order and order.note, *self._further(order)]
        for order in scenario.unserved:
            one, step = order.shipment, self.network.step_hours
            times = (None if hours is None else self._time(hours / step) for hours in (one.release, one.deadline))
            facts = [one.name, "not served", self._size(one.size), one.origin, one.destination, *times, None]
            yield [*facts, *[None] * len(LEG_COLUMNS), order.part, order.note, *self._further(order)]

    def departures(self) -> Iterator[Cells]:
        """Those that carry freight, and the empty ones with a limit that leave between them."""
        yield [*DEPARTURE_COLUMNS, self.scenario.unit.label, "capacity", "percent_full", "shipments"]
        capacity, steps = self.network.capacity, [step for step, _ in self.aboard] or [0]
        is_timetabled = ~capacity.all(axis=1) & (self.network.services["head"] < 0)
        listed = np.argwhere(((capacity > 0) & np.isfinite(capacity) & is_timetabled[:, None]).T).tolist()
        first, last = min(steps), max(steps)
        for step, stretch in sorted({*self.aboard, *((step, one) for step, one in listed if first <= step <= last)}):
            numbers, room = [number for number, _ in self.aboard.get((step, stretch), ())], capacity[stretch, step]
            load, names = self.plan.sizes[numbers].sum(), dict.fromkeys(str(self._name(number)) for number in numbers)
            limits = (self._size(room), round(100 * load / room)) if np.isfinite(room) else (None, None)
            yield [*self._departure(stretch, step), self._size(load), *limits, ", ".join(names)[:MAX_CELL] or None]

    def loads(self) -> Iterator[Cells]:
        """A row for each shipment on each departure."""
        yield self._with_further(*DEPARTURE_COLUMNS, "shipment", "part", self.scenario.unit.label, "loading")
        for (step, stretch), loads in sorted(self.aboard.items()):
            departure = self._departure(stretch, step)
            for number, boards in loads:
                order, loading = self._order(number), "boards" if boards else "stays aboard"
                own = self._name(number), order and order.part, self._size(self.plan.sizes[number]), loading
                yield [*departure, *own, *self._further(order)]

    def _journey(self, shipment: np.void, size: float, legs: np.ndarray, status: str) -> Iterator[Cells]:
        network, ready = self.network, shipment["release"]
        for place, leg in enumerate(legs, 1):
            service, waited = network.services[leg["service"]], leg["departure"] - ready
            terminal = network.terminals[service["destination"]]
            transfers = place < len(legs) or status == "undelivered"
            yield [
                *(place, *self._departure(leg["service"], leg["departure"])[:-1], self._time(leg["arrival"])),
                *(_number(waited * network.step_hours), WAITS[leg["wait"]] if waited else None),
                _number(size * (service["cost"] + transfers * terminal["transfer_cost"])),
                _number(size * service["carbon"]),
            ]
            ready = leg["arrival"] + terminal["transfer_steps"]

    def _departure(self, service: int, step: int) -> Cells:
        network, (origin, destination, mode, duration, *_) = self.network, self.network.services[service].item()
        way = network.service_names[service], MODES[mode], network.names[origin], network.names[destination]
        return [*way, self._time(step), self._time(step + duration)]

    def _outcome(self, shipment: np.void, legs: np.ndarray) -> tuple[str, int]:
        """The status, and the step at which the shipment ends."""
        place = self.network.services["destination"][legs["service"][-1]] if len(legs) else shipment["origin"]
        if place not in (shipment["destination"], shipment["alternative"]):
            return "undelivered", self.network.steps
        end = int(legs["arrival"][-1])
        if place != shipment["destination"]:
            return "diverted", end
        return "late" if end > shipment["deadline"] else "on time", end

    def _order(self, number: int) -> Order | None:
        return self.scenario.orders[number] if self.scenario.orders else None

    def _name(self, number: int) -> object:
        names, order = self.scenario.shipment_names, self._order(number)
        return order.shipment.name if order else names[number] if names else number

    def _with_further(self, *header: object) -> Cells:
        taken = {keyword(str(name)) for name in header}
        return [*header, *(f"order's {name}" if keyword(name) in taken else name for name in self.scenario.further)]

    def _further(self, order: Order | None) -> Cells:
        return [order and (order.further.get(name) or None) for name in self.scenario.further]

    def _size(self, size: float) -> float:
        return _number(size / self.scenario.unit.factor)

    def _time(self, step: float) -> object:
        hours, start = float(step) * self.network.step_hours, self.scenario.start
        return start + timedelta(seconds=round(hours * 3600)) if start else _number(hours)


def _number(value: float) -> float:
    """Two decimals, since a spreadsheet that expects a decimal comma would take 1.234 for a thousand."""
    rounded = round(float(value), 2)
    return int(rounded) if rounded.is_integer() else rounded
