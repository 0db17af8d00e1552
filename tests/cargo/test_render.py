"""Where a shipment is drawn and what is said of it, against a journey worked by hand."""

import numpy as np
import pytest

from cargo_worlds import built_in
from wayside_envs.cargo.domain import CARGO
from wayside_envs.cargo.records import Disruption, Service, Shipment, Terminal, build_scenario
from wayside_envs.cargo.render import CargoViewer


def filmed(scenario):
    """The chart, and the frames by their time."""
    simulator = CARGO.referee(scenario, CARGO.options(), record=True)
    viewer, act = CargoViewer(simulator), CARGO.baselines["greedy"](simulator, 0)
    rows, frames = viewer.reset(), {}
    while True:
        frames[viewer.time()] = [{key: np.array(value) for key, value in layer.items()} for layer in viewer.frame()]
        if rows.episodes:
            return viewer.chart(), frames
        rows = viewer.step(act(rows))


def test_a_shipment_has_no_terminal_while_it_rides_and_no_service_while_it_has_no_booking():
    terminals = [Terminal(name=name, transfer_hours=1) for name in "ABC"]
    services = [
        Service(origin="A", destination="B", mode="rail", hours=2, cost=1, departures=(3,)),
        Service(origin="B", destination="C", mode="truck", hours=2, cost=1),
    ]
    shipments = [Shipment(origin="A", destination="C", size=7, release=1)]
    _, frames = filmed(build_scenario("chain", terminals, services, shipments))

    def by_hour(layer, key):
        return [frames[hour][layer][key].tolist() for hour in range(9)]

    assert np.ravel(by_hour(0, "at")).tolist() == [0, 0, 0, -1, -1, 1, -1, -1, 2]
    assert np.ravel(by_hour(0, "service")).tolist() == [-1, 0, 0, 0, 0, 0, 1, 1, -1]
    assert np.ravel(by_hour(0, "next")).tolist() == [-1, 1, 1, 1, 1, 1, 2, 2, -1]
    nothing, at_a, at_b = [0, 0, 0], [7, 0, 0], [0, 7, 0]
    assert by_hour(1, "stock") == [nothing, at_a, at_a, nothing, nothing, at_b, nothing, nothing, nothing]


def test_freight_that_stays_aboard_rides_by_way_of_the_call_until_its_delayed_arrival():
    terminals = [Terminal(name=name, x=x, y=y) for name, x, y in (("A", 0, 0), ("B", 1, 1), ("C", 2, 0))]
    services = [
        Service(name="Line", origin=origin, destination=destination, mode="ship", hours=2, cost=1, departures=(hour,))
        for origin, destination, hour in (("A", "B", 1), ("B", "C", 4))
    ]
    delay = Disruption(terminal="C", start=3, hours=9, severity=0, delay=2)
    shipment = Shipment(origin="A", destination="C", size=1)
    chart, frames = filmed(build_scenario("line", terminals, services, [shipment], [delay]))
    assert [frames[hour][0]["arrives"][0] for hour in range(2, 9)] == [6, 8, 8, 8, 8, 8, -1]
    assert chart.ways[1][0].tolist() in chart.ways[frames[4][0]["way"][0]].tolist()
    assert "late until" in chart.layers[1].states[frames[4][1]["state"][2]].why


@pytest.mark.parametrize("name", ["supply-hard", "liner"])
def test_every_index_of_a_frame_is_in_the_chart_or_stands_for_none(name):
    chart, frames = filmed(built_in(name))
    for number, layer in enumerate(chart.layers):
        counts = {key: len(fact.words) for key, fact in layer.facts.items() if fact.kind == "word"}
        for key, count in (counts | {"way": len(chart.ways), "state": len(layer.states)}).items():
            values = np.array([frame[number][key] for frame in frames.values()])
            assert values.min() >= -1 and values.max() < count, key
