"""The rules of cargo in plain Python, written from the docstring of scenario.py. It shares no code with the product."""

import math
from collections import Counter, defaultdict
from types import SimpleNamespace

from wayside_envs.cargo.scenario import NONE, SPARE

ROUNDING = 10 * SPARE


class BrokenRuleError(Exception):
    pass


def check_plan(scenario, plan):
    """The metrics of a plan that keeps every rule."""
    world = World(scenario)
    sizes, journeys = plan.sizes.tolist(), [[] for _ in world.shipments]
    require(len(sizes) == len(world.shipments), "conservation: a size for each shipment")
    for leg in records(plan.legs):
        require(leg.arrival == world.arrival(leg.service, leg.departure), f"duration: {leg}")
        journeys[leg.shipment].append((leg.service, leg.departure))
    pressure = [0.0, *plan.pressure.tolist()]
    for shipment, size in zip(world.shipments, sizes, strict=True):
        grown = shipment.size * (1 + scenario.surge * pressure[shipment.release])
        require(math.isclose(size, grown), f"conservation: {shipment} was released with {size} t, not {grown}")
    happened = records(plan.disruptions)
    totals, stock = world.play(journeys, sizes, happened)
    end = max(plan.legs["arrival"], default=0) if math.isclose(totals["delivered"], 1) else world.steps
    due = world.disruptions_under(stock, pressure)
    require(
        [one for one in happened if one.start < end] == [one for one in due if one.start < end],
        "disruptions: others should have happened",
    )
    return totals


def check_transfers(scenario, plan):
    """What every booking holds of a terminal's storage is the time of the transfer. Freight may be held for longer."""
    world, stock = World(scenario), Counter()
    if (
        scenario.disruptions["delay"].any()
        or (scenario.network.services["head"] != NONE).any()
        or len(scenario.bookings)
    ):
        return  # Freight that is delayed, put off or fixed comes whether there is room or not.
    for leg in records(plan.legs):
        place, shipment = world.services[leg.service].destination, world.shipments[leg.shipment]
        terminal = world.terminals[place]
        if place not in (shipment.destination, shipment.alternative):
            for step in range(leg.arrival, min(leg.arrival + terminal.transfer_steps, world.steps)):
                stock[place, step] += plan.sizes[leg.shipment]
                require(stock[place, step] <= terminal.storage + ROUNDING, f"storage: {leg} overfills {place}")


def require(holds, rule):
    if not holds:
        raise BrokenRuleError(rule)


def records(array):
    return [SimpleNamespace(**dict(zip(array.dtype.names, row, strict=True))) for row in array.tolist()]


class World:
    def __init__(self, scenario):
        self.scenario, network = scenario, scenario.network
        self.terminals, self.services = records(network.terminals), records(network.services)
        self.shipments, self.capacity = records(scenario.shipments), network.capacity.tolist()
        self.delays = [one for one in records(scenario.disruptions) if one.delay]
        for number, shipment in enumerate(self.shipments):
            shipment.fixed = [
                (leg.service, leg.departure) for leg in records(scenario.bookings) if leg.shipment == number
            ]
        self.steps, self.hours, self.shift = network.steps, network.step_hours, network.shift

    def play(self, journeys, sizes, disruptions):
        """A journey is a list of (service, departure). Gives the metrics, and the stock by terminal and step."""
        totals, aboard, handled, stock = Counter(), Counter(), Counter(), defaultdict(float)
        for shipment, size, journey in zip(self.shipments, sizes, journeys, strict=True):
            parts, stays = self.travel(shipment, journey)
            totals.update({name: size * value for name, value in parts.items()})
            for terminal, start, end in stays:
                for step in range(start, end):
                    stock[terminal, step] += size
            for service, departure in journey:
                aboard.update(dict.fromkeys(self.stretches(service, departure), size))
                handled[self.services[service].origin, departure // self.shift] += size
        fixed_aboard, fixed_handled = self.fixed_loads(sizes)
        for (service, step), tonnes in aboard.items():
            room = max(self.room(service, step, disruptions), fixed_aboard[service, step])
            require(tonnes <= room + ROUNDING, f"capacity: {tonnes} t on service {service} at {step}, of {room}")
        for (terminal, shift), tonnes in handled.items():
            limit = max(self.terminals[terminal].handling, fixed_handled[terminal, shift])
            require(tonnes <= limit + ROUNDING, f"handling: {tonnes} t leave {terminal} in shift {shift}, of {limit}")
        excess = sum(max(0, tonnes - self.terminals[terminal].storage) for (terminal, _), tonnes in stock.items())
        totals["overflow"] = self.scenario.penalties.overflow * excess * self.hours
        totals["objective"] += totals["overflow"]
        return dict(totals) | {name: totals[name] / sum(sizes) for name in ("delivered", "on_time")}, stock

    def fixed_loads(self, sizes):
        aboard, handled = Counter(), Counter()
        for shipment, size in zip(self.shipments, sizes, strict=True):
            for service, departure in shipment.fixed:
                aboard.update(dict.fromkeys(self.stretches(service, departure), size))
                handled[self.services[service].origin, departure // self.shift] += size
        return aboard, handled

    def stretches(self, number, departure):
        service = self.services[number]
        before = [] if service.head == NONE else self.stretches(service.head, departure)
        return [*before, (service.last, departure + service.last_after)]

    def arrival(self, number, departure):
        service = self.services[number]
        due = departure + service.duration
        delays = [
            min(one.delay, self.steps - due)
            for one in self.delays
            if one.terminal == service.destination and one.start <= due < one.end and one.modes & (1 << service.mode)
        ]
        return due + max([0, *delays])

    def travel(self, shipment, journey):
        """What one tonne adds to each metric, and its stays (terminal, from, until)."""
        place, since, ready = shipment.origin, shipment.release, shipment.release
        cost, carbon, stays, goals = 0.0, 0.0, [], (shipment.destination, shipment.alternative)
        require(journey[: len(shipment.fixed)] == shipment.fixed, f"fixed: {shipment} takes {journey}")
        for leg, (number, departure) in enumerate(journey):
            service = self.services[number]
            require(place not in goals, f"conservation: {shipment} travels on after its delivery")
            require(service.origin == place, f"conservation: {shipment} leaves {service.origin}, but is at {place}")
            require(departure >= ready, f"readiness: {shipment} leaves at {departure}, before {ready}")
            if leg >= len(shipment.fixed):
                require(departure >= ready + service.cutoff, f"cut-off: {shipment} is ready at {ready} for {departure}")
                require(departure >= self.scenario.now, f"now: {shipment} leaves at {departure}")
            require(departure + service.duration <= self.steps, f"horizon: {shipment} arrives after the end")
            require(self.capacity[number][departure] > 0, f"timetable: service {number} does not run at {departure}")
            stays.append((place, since, departure))
            place, since = service.destination, self.arrival(number, departure)
            ready = since + self.terminals[place].transfer_steps
            cost += service.cost + (0 if place in goals else self.terminals[place].transfer_cost)
            carbon += service.carbon
        weights, penalties, end = self.scenario.weights, self.scenario.penalties, since
        penalty = 0 if place == shipment.destination else penalties.diverted
        if place not in goals:
            stays.append((place, since, self.steps))
            end, penalty = self.steps, penalties.undelivered
        time = (end - shipment.release) * self.hours
        lateness = shipment.priority * penalties.late * max(0, end - shipment.deadline) * self.hours
        penalty *= shipment.priority
        objective = weights.time * time + weights.cost * cost + weights.carbon * carbon + lateness + penalty
        parts = {"time": time, "cost": cost, "carbon": carbon, "lateness": lateness, "non_delivery": penalty}
        arrived = {"delivered": place in goals, "on_time": place in goals and end <= shipment.deadline}
        return parts | arrived | {"objective": objective}, stays

    def room(self, number, step, disruptions):
        service = self.services[number]
        severities = [
            one.severity
            for one in disruptions
            if one.start + service.dwell <= step < one.end
            and one.terminal in (service.origin, service.destination)
            and one.modes & (1 << service.mode)
        ]
        worst = max(severities, default=0)
        return 0 if worst == 1 else self.capacity[number][step] * (1 - worst)

    def disruptions_under(self, stock, pressure_before):
        happened = []
        for one in records(self.scenario.disruptions):
            before = one.start - 1
            is_caused = (
                one.cause == NONE
                or stock[one.cause, before] > self.terminals[one.cause].storage + SPARE
                or any(other.terminal == one.cause and other.start <= before < other.end for other in happened)
            )
            if one.start < self.steps and is_caused and pressure_before[one.start] >= one.threshold:
                happened.append(one)
        return happened

    def all_journeys(self, shipment):
        """Every way in which it can travel, delivered or not."""

        def onward(place, ready):
            yield []
            if place in (shipment.destination, shipment.alternative):
                return
            for number, service in enumerate(self.services):
                for step in range(max(ready + service.cutoff, self.scenario.now), self.steps - service.duration + 1):
                    if service.origin == place and self.capacity[number][step] > 0:
                        again = self.arrival(number, step) + self.terminals[service.destination].transfer_steps
                        yield from ([(number, step), *rest] for rest in onward(service.destination, again))

        place, ready = shipment.origin, shipment.release
        for number, step in shipment.fixed:
            place = self.services[number].destination
            ready = self.arrival(number, step) + self.terminals[place].transfer_steps
        return [shipment.fixed + rest for rest in onward(place, ready)]
