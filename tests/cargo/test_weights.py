"""Only the ratios of the weights count, and more weight on a measure lowers it."""

import pytest

import wayside
from cargo_tables import read
from wayside_envs.cargo.domain import CARGO


def outcome(**weights):
    options = {"weights": weights} if weights else {}
    return wayside.evaluate_policy("cargo/congestion-aware", "cargo/corridor-500", options=options, workers=1).episodes[
        0
    ]


def test_the_scale_of_the_weights_changes_nothing(tmp_path):
    assert outcome(time=20, cost=20, carbon=60) == outcome(time=0.2, cost=0.2, carbon=0.6)
    assert outcome(time=2, cost=7, carbon=1) == pytest.approx(outcome())
    small, large = (
        read(tmp_path, settings=f"setting,value\ntime_weight,{a}\ncarbon_weight,{3 * a}\n") for a in (0.01, 50)
    )
    assert (small.weights, small.penalties) == (large.weights, large.penalties)
    assert CARGO.options(weights={"time": 1, "carbon": 3}).applied(
        read(tmp_path, settings="setting,value\n")
    ).weights == pytest.approx(small.weights)


def test_more_weight_on_a_measure_lowers_it():
    result = wayside.evaluate_policy("cargo/greedy", "cargo/corridor-500", episodes=2, pareto=True, workers=1)
    for name in CARGO.objectives:
        for other in {*CARGO.objectives} - {name}:
            edge = [point for point in result.pareto if point.weights[name] + point.weights[other] == 1]
            values = [point.objectives[name] for point in sorted(edge, key=lambda point: point.weights[name])]
            assert values[-1] < values[2] < values[0], (name, other)
    assert all(0.5 < point.on_time <= 1 for point in result.pareto)
