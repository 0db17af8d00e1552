"""Small random cargo scenarios in which every rule binds, and a way to play them."""

import random
from dataclasses import replace

import numpy as np

from wayside_envs.cargo.domain import CARGO
from wayside_envs.cargo.fixing import Booking, fix_bookings
from wayside_envs.cargo.records import RecordError, Service, Shipment, Terminal, Terms, build_scenario
from wayside_envs.cargo.scenario import DISRUPTION, MODES, NONE


def random_scenario(seed, terminals=6, services=16, shipments=25, steps=40, disruptions=6, feedback=True, calls=False):
    """Of at most these sizes. With `feedback`, disruptions and sizes may depend on what the shipments do."""
    rng = random.Random(seed)
    while True:
        try:
            scenario = _calm_scenario(rng, rng.randint(3, terminals), services, rng.randint(1, shipments), steps, calls)
            break
        except RecordError:
            continue
    places, rows = len(scenario.network.terminals), []
    for start in sorted(rng.randrange(steps) for _ in range(rng.randint(0, disruptions))):
        cause, threshold = rng.choice([(NONE, 0), (NONE, 0), (rng.randrange(places), 0), (NONE, rng.random() / 3)])
        when = start, start + rng.randint(1, steps // 2)
        condition = (cause, threshold) if feedback else (NONE, 0)
        rows.append((rng.randrange(places), 0, rng.randint(1, 15), *when, *condition, rng.choice([0.3, 0.6, 1, 1]), 0))
    return replace(scenario, disruptions=np.array(rows, DISRUPTION), surge=rng.choice([0, 0.5]) * feedback)


def liner_scenario(seed, terminals=6, services=12, shipments=25, steps=40, disruptions=6, feedback=True):
    """Also with vehicles that call on the way, cut-offs and delays, and half of them with fixed bookings."""
    scenario, rng = (
        random_scenario(seed, terminals, services, shipments, steps, disruptions, feedback, True),
        random.Random(seed),
    )
    threats = scenario.disruptions.copy()
    for threat in threats:
        if threat["cause"] == NONE and not threat["threshold"] and rng.random() < 0.6:
            threat["delay"], threat["severity"] = rng.randint(1, 1 + steps // 8), rng.choice([0, threat["severity"]])
    scenario = replace(scenario, disruptions=threats)
    if seed % 2:
        return scenario
    network, now = scenario.network, rng.randint(0, steps // 3)
    calm = replace(scenario, disruptions=threats[:0], surge=0)
    bookings = [
        Booking(
            shipment=shipment,
            origin=network.names[network.services["origin"][service]],
            destination=network.names[network.services["destination"][service]],
            departure=step * network.step_hours,
            service=network.service_names[service],
        )
        for shipment, service, step in play(calm, "greedy")[0].legs[["shipment", "service", "departure"]].tolist()
        if step < now or (shipment % 3 == 0 and step < now + steps // 4)
    ]
    scenario = replace(scenario, now=now, surge=0)
    return replace(scenario, bookings=fix_bookings(scenario, bookings).legs)


def _calm_scenario(rng, terminal_count, service_count, shipment_count, steps, calls):
    step, names = rng.choice([0.5, 1, 4]), [f"T{number}" for number in range(terminal_count)]

    def hours(low, high):
        return step * rng.randint(low, high)

    def limit(low, high):
        return rng.choice([None, rng.uniform(low, high), rng.randint(low, high)])

    terminals = [
        Terminal(
            name=name,
            storage=limit(0, 40),
            handling=limit(10, 40),
            transfer_hours=hours(0, 2),
            transfer_cost=rng.choice([0, 3]),
        )
        for name in names
    ]
    services = []
    for number in range(service_count):
        ring = names[number % terminal_count], names[(number + 1) % terminal_count]
        origin, destination = ring if number < terminal_count else rng.sample(names, 2)
        periodic = {"departures": (hours(0, 3),), "period": hours(2, 2 + steps // 5)}
        timetable = rng.choice([{}, periodic, periodic, {"departures": (hours(0, steps), hours(0, steps // 2))}])
        terms = {"hours": hours(1, 1 + steps // 6), "cost": rng.randint(0, 30), "carbon": rng.uniform(0, 20)}
        ends = {"origin": origin, "destination": destination, "mode": rng.choice(MODES)}
        if calls:
            terms |= {"cutoff": hours(0, 1 + steps // 20), "name": f"S{number}"}
        if calls and number < terminal_count:
            ends["mode"], terms["name"], terms["cost"], timetable = "ship", "Ring", rng.randint(0, 5), periodic
        services.append(Service(**ends, **terms, **timetable, capacity=limit(8, 30)))
    shipments = []
    for _ in range(shipment_count):
        origin, destination, alternative = rng.sample(names, 3)
        release = hours(0, steps // 2)
        shipments.append(
            Shipment(
                origin=origin,
                destination=destination,
                alternative=rng.choice([None, None, alternative]),
                size=rng.choice([10, rng.uniform(1, 12)]),
                release=release,
                deadline=rng.choice([None, release + hours(0, steps // 2), release + hours(0, steps // 4)]),
                priority=rng.choice([0.5, 1, 3]),
                notice=hours(0, 10),
            )
        )
    terms = Terms(
        step_hours=step,
        shift_hours=hours(1, 5),
        horizon_hours=steps * step,
        weights={name: rng.choice([0, 0.3, 1]) for name in ("time", "cost", "carbon")},
        late=rng.choice([0, 2]),
        undelivered=rng.choice([40, 1000]),
        diverted=rng.choice([0, 10]),
        overflow=rng.choice([0, 1, 5]),
        radius=rng.choice([None, None, 1, 2]),
    )
    return build_scenario("random", terminals, services, shipments, terms=terms)


def play(scenario, policy, seed=0):
    """The plan and the metrics of a baseline."""
    simulator = CARGO.referee(scenario, CARGO.options(), record=True)
    act, rows = CARGO.baselines[policy](simulator, seed), simulator.reset()
    while not rows.episodes:
        rows = simulator.step(act(rows))
    return simulator.plan(0), rows.episodes[0].metrics


def built_in(name, seed=1):
    return CARGO.sources(name, CARGO.options())[0].draw(seed)
