"""Whole-path actions, and the six-node tasks' scores against a search of every path."""

import itertools

import numpy as np
import pytest

from cargo_worlds import built_in, play
from wayside_envs.cargo.dispatch import dispatch, offers
from wayside_envs.cargo.domain import CARGO
from wayside_envs.cargo.scenario import MODES
from wayside_envs.cargo.scene import KEEP
from wayside_envs.errors import InputError

TASKS = "task_1_time", "task_2_cost", "task_3_multimodal"


def started(name, seed=0):
    simulator = CARGO.referee(built_in(name, seed), CARGO.options(), record=True)
    return simulator, simulator.reset()


def finish(simulator, rows):
    while not rows.episodes:
        rows = simulator.step(np.full(len(rows.agent), KEEP))
    return rows.episodes[0].metrics


def best_path(scenario, origin, destination):
    """The total for a tonne, the terminals and the modes."""
    network, (time, cost, carbon), legs = scenario.network, scenario.weights, {}
    for start, end, mode, steps, money, kilograms, *_ in network.services.tolist():
        total = time * steps * network.step_hours + cost * money + carbon * kilograms
        legs[start, end] = min(legs.get((start, end), (np.inf,)), (total, MODES[mode]))
    transfer = (
        time * network.terminals["transfer_steps"] * network.step_hours + cost * network.terminals["transfer_cost"]
    )
    others, found = set(range(6)) - {origin, destination}, []
    for via in itertools.chain.from_iterable(itertools.permutations(others, count) for count in range(5)):
        path = [origin, *via, destination]
        totals, modes = zip(*(legs[ends] for ends in itertools.pairwise(path)), strict=True)
        found.append((sum(totals) + transfer[list(via)].sum(), path, modes))
    return min(found)


@pytest.mark.parametrize("task", TASKS)
def test_the_score_is_the_optimum_over_the_objective(task):
    for seed in range(10):
        simulator, rows = started(task, seed)
        scenario, optimum = simulator.scenarios[0], 0
        for cargo, (origin, destination, size) in enumerate(scenario.shipments[["origin", "destination", "size"]]):
            total, path, modes = best_path(scenario, int(origin), int(destination))
            assert dispatch(simulator, 0, cargo, path, modes).objective == pytest.approx(size * total)
            optimum += size * total
        assert finish(simulator, rows)["score"] == pytest.approx(1)
        _, metrics = play(scenario, "random")
        assert metrics["score"] == pytest.approx(optimum / metrics["objective"])


def test_the_tasks_trade_off():
    best = {
        task: [best_path(built_in(task), *ends)[1:] for ends in itertools.permutations(range(6), 2)] for task in TASKS
    }
    for one, other in itertools.combinations(best.values(), 2):
        assert sum(a != b for a, b in zip(one, other, strict=True)) >= 6
    assert all(any(len(path) > 2 for path, _ in paths) for paths in best.values())
    assert {mode for paths in best.values() for _, modes in paths for mode in modes} == set(MODES)


@pytest.mark.parametrize("task", TASKS)
def test_the_published_requests_work_and_are_charged_as_quoted(task):
    simulator, rows = started(task)
    path, modes = ([0, 2, 4, 5], ["truck", "rail", "ship"]) if task == "task_3_multimodal" else ([0, 2, 3], None)
    quotes = [dispatch(simulator, 0, 0, [0, 1, 2]), dispatch(simulator, 0, 1, path, modes)]
    metrics = finish(simulator, rows)
    assert metrics["delivered"] == 1
    for name in CARGO.objectives:
        assert metrics[name] == pytest.approx(sum(getattr(quote, name) for quote in quotes))
    legs = simulator.plan(0).legs
    assert simulator.scenarios[0].network.services["destination"][legs["service"]].tolist() == [1, 2, *path[1:]]


@pytest.mark.parametrize(
    ("cargo", "path", "modes", "cause"),
    [
        (9, [0, 2], None, "there is no cargo 9"),
        (0, [0], None, "2 to 7 terminals"),
        (0, [0, 7, 2], None, "there is no terminal 7"),
        (0, [1, 2], None, "is at terminal 0, but the path starts at 1"),
        (1, [0, 2, 3], None, "bound for terminal 5, but the path ends at 3"),
        (0, [0, 1, 0, 2], None, "visits a terminal twice"),
        (0, [0, 2], ["truck", "rail"], "1 legs, but there are 2 modes"),
        (0, [0, 2], ["boat"], "unknown mode 'boat'"),
        (0, [0, 2], ["ship"], "no ship runs from 0 to 2; there is truck, air"),
    ],
)
def test_a_bad_path_is_refused_and_changes_nothing(cargo, path, modes, cause):
    simulator, rows = started("task_3_multimodal")
    with pytest.raises(InputError, match=cause):
        dispatch(simulator, 0, cargo, path, modes)
    assert finish(simulator, rows)["cost"] == 0


def test_a_path_cannot_reach_beyond_sight():
    simulator, rows = started("supply-easy")
    cargo = int(rows.agent[0])
    path = [
        *next(iter(offers(simulator, 0, cargo).values())).path,
        simulator.scenarios[0].shipments["destination"][cargo],
    ]
    with pytest.raises(InputError, match="out of sight"):
        dispatch(simulator, 0, cargo, path)


def test_offers_tell_what_an_action_books():
    simulator, rows = started("corridor-500")
    cargo = int(rows.agent[0])
    action, quote = list(offers(simulator, 0, cargo).items())[-1]
    simulator.step(np.where(rows.agent == cargo, action, KEEP))
    (leg,) = simulator.plan(0).legs
    service = simulator.scenarios[0].network.services[leg["service"]]
    assert (leg["shipment"], leg["departure"]) == (cargo, quote.departure_hours[0])
    assert (service["origin"], service["destination"], MODES[service["mode"]]) == (*quote.path[:2], quote.modes[0])


def test_a_path_may_be_an_array():
    quotes = [dispatch(started("task_3_multimodal")[0], 0, 1, kind([0, 2, 4, 5])) for kind in (list, np.uint8)]
    assert repr(quotes[0]) == repr(quotes[1]) and quotes[0].path == (0, 2, 4, 5)
