"""The market's prices and rivals, and the rules that plan ahead with them."""

import numpy as np
import pytest

from cargo_worlds import built_in, play
from wayside_envs.cargo import rolling
from wayside_envs.cargo.bound import lower_bound
from wayside_envs.cargo.dispatch import offers
from wayside_envs.cargo.domain import CARGO
from wayside_envs.cargo.observation import COST_SCALE
from wayside_envs.cargo.records import Service, Shipment, Terminal, Terms, WeightSettings, build_scenario


def queue(*trucks, room):
    """Orders that share a train to a hub, or each pay one of these costs for a truck. The first is released first."""
    names = [f"T{number}" for number in range(len(trucks))]
    services = [Service(origin="A", destination="Hub", mode="rail", hours=1, cost=50, capacity=room, departures=(5,))]
    for name, cost in zip(names, trucks, strict=True):
        services.append(Service(origin="Hub", destination=name, mode="truck", hours=1, cost=0))
        services.append(Service(origin="A", destination=name, mode="truck", hours=1, cost=cost))
    shipments = [Shipment(origin="A", destination=name, size=10, release=min(at, 1)) for at, name in enumerate(names)]
    terminals = [Terminal(name=name) for name in ["A", "Hub", *names]]
    terms = Terms(horizon_hours=20, weights=WeightSettings(cost=1, time=1))
    return build_scenario("queue", terminals, services, shipments, terms=terms)


def first_row(scenario, **options):
    simulator = CARGO.referee(scenario, CARGO.options(**options))
    rows, spec = simulator.reset(), simulator.spec
    prices = rows.observation[
        0, spec.common_size + spec.action_feature_names.index("market_price") :: spec.action_features
    ]
    rivals = [dict(zip(spec.entity_features, one, strict=True)) for one in rows.entities[0][rows.entity_mask[0]]]
    return prices.max() / (1 - prices.max()) * COST_SCALE * simulator.scenes[0].rules["unit"][0], rivals


def test_the_price_lies_between_the_last_saving_that_fits_and_the_first_that_does_not():
    """The train takes 6 hours longer than a truck for the first, and 5 for the others."""
    price, rivals = first_row(queue(65, 74, 80, 60, room=20))
    assert 65 - 50 - 6 < price < 74 - 50 - 5
    assert [rival["is_marginal"] for rival in rivals] == [0, 1] and rivals[0]["share"] > 0.9
    assert first_row(queue(65, 74, 80, 60, room=50))[0] == 0
    assert first_row(queue(65, 74, 80, 60, room=20), market=False) == (0, [])


@pytest.mark.parametrize("rule", ["market", "rolling"])
def test_the_train_goes_to_those_who_gain_most(rule):
    scenario = queue(65, 74, 80, 60, room=20)
    assert play(scenario, rule)[1]["objective"] == pytest.approx(lower_bound(scenario))
    assert play(scenario, "greedy")[1]["objective"] > 1.02 * lower_bound(scenario)


def test_planning_ahead_beats_the_tuned_rule(monkeypatch):
    scenarios = [built_in("corridor-500-calm", seed) for seed in range(4)]
    tuned, market = (
        np.array([play(one, rule)[1]["objective"] for one in scenarios]) for rule in ("congestion-aware", "market")
    )
    assert market.sum() < tuned.sum()
    monkeypatch.setattr(rolling, "MOST_COLUMNS", 1000)
    assert play(scenarios[0], "rolling")[1]["objective"] < tuned[0]


def test_rolling_labels_the_rows_of_many_scenes_whatever_is_played():
    waiting = iter([queue(65, 74, 80, 60, room=20), queue(80, 74, 65, 60, room=20)])
    simulator = CARGO.simulator(2, lambda _: next(waiting, None), CARGO.options())
    teacher, rows = CARGO.baselines["rolling"](simulator, 0), simulator.reset()
    by_train = [offers(simulator, scene, 0)[action].modes[0] == "rail" for scene, action in enumerate(teacher(rows))]
    assert by_train == [False, True]
    while len(rows.agent):
        assert rows.mask[np.arange(len(rows.agent)), teacher(rows)].all()
        rows = simulator.step(rows.mask.shape[1] - 1 - rows.mask[:, ::-1].argmax(axis=1))
