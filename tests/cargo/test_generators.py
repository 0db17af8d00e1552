"""The built-in scenarios and the generator's settings."""

import numpy as np
import pytest
from pydantic import ValidationError

from cargo_worlds import built_in, play
from wayside_envs.cargo.domain import CARGO
from wayside_envs.cargo.generators.source import generated
from wayside_envs.cargo.scenario import BURST, CASCADE, FAILURE, TRUCK, WEATHER


@pytest.mark.parametrize("name", CARGO.scenarios)
def test_a_seed_gives_one_scenario_that_can_be_delivered(name):
    (source,) = CARGO.sources(name, CARGO.options())
    one, again, other = source.draw(3), source.draw(3), source.draw(4)
    assert one.shipments.tolist() == again.shipments.tolist() != other.shipments.tolist()
    assert one.disruptions.tolist() == again.disruptions.tolist()
    assert one.agent_count <= source.max_agents
    assert (np.diff(one.disruptions["start"]) >= 0).all()
    assert (one.shipments["announced"] <= one.shipments["release"]).all()
    assert play(one, "congestion-aware")[1]["delivered"] > 0.9


def test_the_largest_size():
    scenario = built_in("continental", 3)
    assert (len(scenario.network.terminals), scenario.agent_count) == (200, 10_000)


def test_the_smallest_networks_deliver():
    source = generated({"terminals": [3, 5], "shipments": [1, 9], "networks": 12, "disruptions": 0, "radius": 1})
    assert all(play(source.draw(seed), "greedy")[1]["delivered"] == pytest.approx(1) for seed in range(30))


def test_the_corridor_has_too_little_cheap_capacity():
    scenario = built_in("corridor-500-calm")
    assert scenario.agent_count == 500 and len(scenario.disruptions) == 0
    plan, _ = play(scenario, "greedy")
    by_rail_or_ship = plan.legs["shipment"][scenario.network.services["mode"][plan.legs["service"]] != TRUCK]
    assert 0.4 < len(set(by_rail_or_ship)) / 500 < 0.8


def test_disruptions_of_every_kind_follow_the_risk_and_cascade_downstream():
    scenarios = [built_in("supply-hard", seed) for seed in range(200)]
    network, drawn = scenarios[0].network, np.concatenate([scenario.disruptions for scenario in scenarios])
    assert set(drawn["kind"]) == {WEATHER, FAILURE, BURST, CASCADE}
    own = drawn[np.isin(drawn["kind"], [WEATHER, FAILURE])]
    assert np.corrcoef(np.bincount(own["terminal"]), network.terminals["risk"])[0, 1] > 0.95
    assert (own["threshold"] <= 0).sum() / 200 == pytest.approx(0.12 * network.steps, rel=0.1)
    assert own["terminal"][own["kind"] == FAILURE].max() == 3
    cascades = drawn[drawn["kind"] == CASCADE]
    assert set(cascades[["cause", "terminal"]].tolist()) == set(network.services[["origin", "destination"]].tolist())


def test_random_weights_cover_the_corners():
    source = generated({"network": "six-node", "random_weights": True})
    weights = {source.draw(seed).weights for seed in range(200)}
    assert {(1, 0, 0), (0, 1, 0), (0, 0, 1)} < weights
    assert np.sum([*weights], axis=1) == pytest.approx(1)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"terminals": 201}, "less than or equal to 200"),
        ({"shipments": [9, 3]}, r"a range is \[low, high\]"),
        ({"network": "corridor", "terminals": 5}, "terminals is for random networks"),
        ({"network": "six-node", "shipments": 5}, "at most 4 shipments"),
        ({"weights": {"time": 1}, "random_weights": True}, "not both"),
    ],
)
def test_bad_settings(settings, cause):
    with pytest.raises(ValidationError, match=cause):
        generated(settings)
