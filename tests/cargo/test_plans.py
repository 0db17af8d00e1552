"""The simulator's plans and metrics, against a plain checker of the rules."""

from collections import Counter

import numpy as np
import pytest

from cargo_checker import BrokenRuleError, check_plan, check_transfers
from cargo_worlds import built_in, liner_scenario, play, random_scenario
from wayside_envs.cargo.domain import CARGO
from wayside_envs.cargo.records import Disruption, Service, Shipment, Terminal, Terms, build_scenario
from wayside_envs.cargo.scenario import LEG, NONE, Plan

EPISODES = {"rolling": 50}


def assert_keeps_the_rules(scenario, policy):
    plan, metrics = play(scenario, policy)
    check_transfers(scenario, plan)
    checked = check_plan(scenario, plan)
    assert {name: metrics[name] for name in checked} == pytest.approx(checked, rel=1e-7, abs=1e-3)
    return checked


@pytest.mark.parametrize("policy", CARGO.baselines)
def test_random_scenarios(policy):
    results = [assert_keeps_the_rules(random_scenario(seed), policy) for seed in range(EPISODES.get(policy, 100))]
    for name in ("lateness", "non_delivery", "overflow", "delivered"):
        assert sum(result[name] > 0 for result in results) >= 10


@pytest.mark.parametrize("policy", ["random", "greedy"])
def test_random_scenarios_with_calls_delays_and_fixed_bookings(policy):
    seen = Counter()
    for scenario in map(liner_scenario, range(150)):
        assert_keeps_the_rules(scenario, policy)
        legs = play(scenario, policy)[0].legs
        services = scenario.network.services[legs["service"]]
        late = legs["arrival"] > legs["departure"] + services["duration"]
        seen.update(
            aboard=int(any(services["head"] != NONE)), late=int(any(late)), fixed=min(len(scenario.bookings), 1)
        )
    assert min(seen.values()) >= 15


@pytest.mark.parametrize("name", ["task_3_multimodal", "supply-hard", "corridor-500", "regional", "liner", "sailings"])
@pytest.mark.parametrize("policy", ["random", "congestion-aware"])
def test_built_in_scenarios(name, policy):
    assert assert_keeps_the_rules(built_in(name), policy)["delivered"] > 0


def by_hand(legs, disruptions=(), transfer_hours=2, **limits_of_b):
    """Two shipments of 10 t from A by way of B to C. A train of 15 t leaves A every 4 hours."""
    scenario = build_scenario(
        "by hand",
        [
            Terminal(name="A", storage=12),
            Terminal(name="B", transfer_hours=transfer_hours, transfer_cost=5, **limits_of_b),
            Terminal(name="C"),
        ],
        [
            Service(origin="A", destination="B", mode="rail", hours=3, cost=7, carbon=1, capacity=15, period=4),
            Service(origin="B", destination="C", mode="truck", hours=1, cost=20, carbon=9),
        ],
        [Shipment(origin="A", destination="C", size=10, release=1, deadline=11, priority=3)] * 2,
        disruptions,
        Terms(horizon_hours=20, late=2, overflow=4, undelivered=100),
    )
    rows = [(shipment, service, step, step + (3, 1)[service], 0) for shipment, service, step in legs]
    plan = Plan(np.array(rows, LEG), np.full(2, 10.0), scenario.disruptions, np.zeros(20))
    check_transfers(scenario, plan)
    return check_plan(scenario, plan)


def test_the_checker_by_hand():
    """The first arrives at 10, in time. The second is left at B."""
    parts = {
        "time": 10 * 9 + 10 * 19,
        "cost": 10 * (7 + 5 + 20) + 10 * (7 + 5),
        "carbon": 10 * (1 + 9) + 10 * 1,
        "lateness": 10 * 3 * 2 * 9,
        "non_delivery": 10 * 3 * 100,
        "overflow": 4 * 8 * 3,
    }
    objective = 0.5 * 280 + 0.3 * 440 + 0.2 * 110 + 540 + 3000 + 96
    expected = parts | {"objective": objective, "delivered": 0.5, "on_time": 0.5}
    assert by_hand([(0, 0, 4), (0, 1, 9), (1, 0, 8)]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("rule", "legs", "changes"),
    [
        ("capacity", [(0, 0, 4), (1, 0, 4)], {}),
        ("capacity", [(0, 0, 4)], {"disruptions": [Disruption(terminal="B", start=4, hours=1, severity=0.4)]}),
        ("handling", [(0, 0, 4), (0, 1, 13), (1, 0, 8), (1, 1, 15)], {"handling": 15}),
        ("storage", [(0, 0, 4), (1, 0, 8)], {"storage": 15, "transfer_hours": 5}),
        ("timetable", [(0, 0, 5)], {}),
        ("readiness", [(0, 0, 0)], {}),
        ("readiness", [(0, 0, 4), (0, 1, 8)], {}),
        ("conservation", [(0, 1, 9)], {}),
        ("conservation", [(0, 0, 4), (0, 1, 9), (0, 1, 12)], {}),
        ("horizon", [(0, 0, 16), (0, 1, 21)], {}),
    ],
)
def test_the_checker_catches_a_broken_rule(rule, legs, changes):
    with pytest.raises(BrokenRuleError, match=f"^{rule}"):
        by_hand(legs, **changes)
