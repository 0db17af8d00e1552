"""The cargo simulator's contract, its mechanics on cases worked by hand, and what it hides."""

import pickle
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from cargo_checker import check_plan
from cargo_worlds import built_in, play, random_scenario
from wayside_envs.cargo import scenario as arrays
from wayside_envs.cargo.domain import CARGO
from wayside_envs.cargo.metrics import GRADE
from wayside_envs.cargo.records import Disruption, Service, Shipment, Terminal, Terms, WeightSettings, build_scenario
from wayside_envs.cargo.scene import KEEP
from wayside_envs.cargo.simulator import CargoSimulator, Options
from wayside_envs.contract import CHOOSING, ENDED, Rows


def episode(scenario, policy="greedy", **options):
    """The simulator, all its rows, and the metrics."""
    waiting = iter([scenario])
    simulator = CargoSimulator(1, lambda _: next(waiting, None), Options(**{"blame": 0} | options), record=True)
    act, calls = CARGO.baselines[policy](simulator, 0) if isinstance(policy, str) else policy, [simulator.reset()]
    while not calls[-1].episodes:
        calls.append(simulator.step(act(calls[-1])))
    return simulator, calls, calls[-1].episodes[0].metrics


def returns(simulator, calls):
    """Of each shipment, in the objective's unit."""
    scene = simulator.scenes[0]
    agents, rewards = (np.concatenate([getattr(rows, name) for rows in calls]) for name in ("agent", "reward"))
    return np.bincount(agents, rewards) * scene.control["reward_unit"]


def lane(shipments, disruptions=(), **terms):
    """A train of 10 t at hour 4 for 1 a tonne, and trucks for 50. Only cost counts."""
    services = [
        Service(origin="A", destination="B", mode="rail", hours=5, cost=1, capacity=10, departures=(4,)),
        Service(origin="A", destination="B", mode="truck", hours=2, cost=50),
    ]
    terms = Terms(horizon_hours=30, weights=WeightSettings(cost=1), **terms)
    shipments = [Shipment(origin="A", destination="B", **{"size": 10} | fields) for fields in shipments]
    return build_scenario("lane", [Terminal(name="A"), Terminal(name="B")], services, shipments, disruptions, terms)


def modes(scenario, policy="greedy"):
    legs = play(scenario, policy)[0].legs
    return [arrays.MODES[mode] for mode in scenario.network.services["mode"][legs["service"]]]


@pytest.mark.parametrize("blame", [0, 1])
def test_rows_keep_the_contract(blame):
    for seed in range(40):
        scenario = random_scenario(seed)
        _, calls, metrics = episode(scenario, "random", blame=blame)
        ended = np.concatenate([rows.agent[rows.status == ENDED] for rows in calls])
        assert sorted(ended) == list(range(scenario.agent_count))
        assert CARGO.score_range[0] <= metrics["score"] <= CARGO.score_range[1]
        for rows in calls:
            assert len(set(rows.agent)) == len(rows.agent)
            assert (rows.mask.sum(axis=1) >= 1 + (rows.status == CHOOSING)).all()
            assert (np.abs(rows.observation) <= 1.0001).all() and (np.abs(rows.summary) <= 1).all()
            assert np.isfinite(rows.reward).all() and (rows.elapsed >= 0).all()


def test_rewards_add_up_to_the_objective_and_its_vector():
    for seed in range(40):
        simulator, calls, metrics = episode(random_scenario(seed), "random")
        assert -returns(simulator, calls).sum() == pytest.approx(metrics["objective"], rel=1e-4, abs=0.05)
        assert -simulator.reward_vectors(0).sum(axis=0) == pytest.approx([metrics[name] for name in CARGO.objectives])


@pytest.mark.parametrize("blame", [0, 0.5])
def test_the_parts_of_the_reward_add_up_to_it_and_to_the_metrics_of_the_plain_checker(blame):
    seen = set()
    for seed in range(40):
        simulator, calls, _ = episode(scenario := random_scenario(seed), "random", blame=blame)
        rows, unit = Rows.concatenate(calls), simulator.scenes[0].control["reward_unit"][0]
        assert rows.reward_parts.sum(axis=1) == pytest.approx(
            rows.reward, abs=1e-6 * float(abs(rows.reward_parts).max())
        )
        sums = dict(zip(simulator.spec.reward_parts, -unit * rows.reward_parts.sum(axis=0, dtype=float), strict=True))
        checked = check_plan(scenario, simulator.plan(0))
        expected = {f"weighted_{name}": weight * checked[name] for name, weight in scenario.weights._asdict().items()}
        expected |= {name: checked[name] for name in ("lateness", "non_delivery", "overflow")}
        expected |= {"blame": blame * simulator.scenes[0].cargo["blame"].sum(), "shaping": 0}
        assert sums == pytest.approx(expected, rel=1e-5, abs=1e-5 * checked["objective"] + 1e-6)
        seen |= {name for name, value in expected.items() if value}
    assert len(seen) == 6 + (blame > 0)


def test_the_features_are_what_their_names_say():
    simulator, calls, _ = episode(lane([{"release": 3}]))
    spec, observation = simulator.spec, calls[0].observation[0]
    common = dict(zip(spec.features, observation[: spec.common_size], strict=True))
    by_action = observation[spec.common_size :].reshape(len(spec.actions), -1)
    own = dict(zip(spec.action_feature_names, by_action.T.tolist(), strict=True))
    assert [common[name] for name in ("time_weight", "cost_weight", "clock", "at_origin")] == pytest.approx(
        [0, 1, 3 / 30, 1]
    )
    # The actions are to wait, the truck, and the train, which the shipment would fill.
    assert own["waits"][:3] == [1, 0, 0] and own["tightness"][:3] == [0, 0, 1]
    assert own["extra"][2] == 0 < own["extra"][1]


def test_freight_is_conserved_at_every_step():
    """Stock is what has been released, less what is on a vehicle or delivered."""
    simulator, _, _ = episode(scenario := built_in("supply-hard"), "random")
    plan, shipments, clock = simulator.plan(0), scenario.shipments, np.arange(scenario.network.steps)[:, None]
    legs, tonnes = plan.legs, plan.sizes[plan.legs["shipment"]]
    at_retail = scenario.network.services["destination"][legs["service"]] >= 10
    gone = (legs["departure"] <= clock) & ((clock < legs["arrival"]) | at_retail)
    released = (shipments["release"] <= clock) @ plan.sizes
    assert simulator.scenes[0].stock.sum(axis=0) == pytest.approx(released - gone @ tonnes, abs=1e-6)


def test_scenes_in_a_batch_do_not_affect_each_other():
    scenarios = [random_scenario(seed) for seed in range(30)]
    waiting, results = iter(scenarios), {}
    simulator = CargoSimulator(7, lambda _: next(waiting, None), Options())
    act, rows = CARGO.baselines["congestion-aware"](simulator, 0), simulator.reset()
    while len(rows.scene):
        results |= {id(ended.scenario): ended.metrics for ended in rows.episodes}
        rows = simulator.step(act(rows))
    assert [results[id(one)] for one in scenarios] == [play(one, "congestion-aware")[1] for one in scenarios]


def test_of_choices_in_one_step_the_more_important_wins():
    assert modes(lane([{}, {"priority": 2}])) == ["truck", "rail"]
    assert modes(lane([{}, {"deadline": 20}])) == ["truck", "rail"]
    assert modes(lane([{}, {"priority": 2, "release": 1}])) == ["rail", "truck"]


def test_a_disruption_bumps_the_least_important():
    cut = Disruption(terminal="B", start=3, hours=5, severity=0.5, modes=("rail",))
    scenario = lane([{"size": 5}, {"size": 5, "priority": 2, "release": 1}], [cut])
    assert modes(scenario) == ["truck", "rail"]
    assert play(scenario, "greedy")[0].legs[["departure", "wait"]].tolist() == [(3, arrays.DISRUPTED), (4, 0)]


def test_a_deadline_runs_from_release_to_delivery():
    """Three legs of 4 hours and two transfers of 1, each well inside the 10 hours allowed."""
    terminals = [Terminal(name=name, transfer_hours=1) for name in "ABCD"]
    services = [Service(origin=a, destination=b, mode="truck", hours=4, cost=1) for a, b in ("AB", "BC", "CD")]
    shipment = Shipment(origin="A", destination="D", size=2, release=5, deadline=15, priority=3)
    _, metrics = play(build_scenario("chain", terminals, services, [shipment], terms=Terms(late=7)), "greedy")
    assert (metrics["time"], metrics["lateness"], metrics["on_time"]) == (2 * 14, 2 * 3 * 7 * 4, 0)


def test_a_route_longer_than_one_booking_is_booked_on_the_way():
    names = [f"T{number}" for number in range(20)]
    ends = pairwise(names)
    services = [Service(origin=a, destination=b, mode="rail", hours=1, cost=1, capacity=5) for a, b in ends]
    shipment = Shipment(origin="T0", destination="T19", size=5)
    _, metrics = play(build_scenario("long", [Terminal(name=name) for name in names], services, [shipment]), "greedy")
    assert (metrics["time"], metrics["score"]) == (5 * 19, pytest.approx(1))


def test_the_one_wide_route_is_found_among_many_narrow_ones():
    terminals = [Terminal(name=name) for name in "AB"]
    lane = {"origin": "A", "destination": "B", "mode": "truck"}
    services = [Service(**lane, hours=1 + number, cost=1 + number, capacity=1 + number) for number in range(30)]
    scenario = build_scenario("wide", terminals, services, [Shipment(origin="A", destination="B", size=30)])
    assert play(scenario, "greedy")[1]["delivered"] == 1


def test_a_late_sailing_is_found_behind_many_cheaper_ones_that_have_left():
    terminals = [Terminal(name=name) for name in ["A", "B", *(f"via {number}" for number in range(20))]]
    services = [Service(origin="A", destination="B", mode="truck", hours=1, cost=99)]
    for number in range(20):
        via = f"via {number}"
        services.append(Service(origin="A", destination=via, mode="ship", hours=2, cost=number, departures=(number,)))
        services.append(Service(origin=via, destination="B", mode="truck", hours=1, cost=5))
    scenario = build_scenario(
        "sailings", terminals, services, [Shipment(origin="A", destination="B", size=1, release=18)]
    )
    assert play(scenario, "greedy")[1]["cost"] == 18 + 5


def test_blame_charges_what_the_denied_shipment_lost():
    """The second pays 49 a tonne more, since the first has taken the train."""
    scenario = lane([{}, {"release": 1}])
    plain, blamed = (returns(*episode(scenario, blame=blame)[:2]) for blame in (0, 1))
    assert plain == pytest.approx([-10, -500])
    assert blamed - plain == pytest.approx([-490, 0], abs=1)


def test_congestion_aware_leaves_the_train_to_an_order_that_needs_it_more():
    terminals = [Terminal(name=name) for name in "ABC"]
    services = [
        Service(origin="A", destination="B", mode="rail", hours=5, cost=10, capacity=10, departures=(4,)),
        Service(origin="A", destination="B", mode="truck", hours=5, cost=200),
        Service(origin="B", destination="C", mode="truck", hours=1, cost=10),
        Service(origin="A", destination="C", mode="truck", hours=5, cost=40),
    ]
    shipments = [Shipment(origin="A", destination=end, size=10, release=at) for end, at in (("C", 1), ("B", 2))]
    scenario = build_scenario("fork", terminals, services, shipments, terms=Terms(weights=WeightSettings(cost=1)))
    assert [play(scenario, rule)[1]["cost"] for rule in ("greedy", "congestion-aware")] == [2200, 500]


def test_weights_change_the_plan():
    scenario = built_in("task_3_multimodal")
    results = {name: episode(scenario, weights={name: 1})[2] for name in CARGO.objectives}
    for name, metrics in results.items():
        assert metrics[name] == min(other[name] for other in results.values())
        assert metrics["objective"] == metrics[name]
    assert results["time"]["cost"] > 2 * results["cost"]["cost"]


@pytest.mark.parametrize("name", ["task_1_time", "task_2_cost", "task_3_multimodal", "supply-easy"])
def test_doing_nothing_scores_0(name):
    metrics = episode(built_in(name), lambda rows: np.full(len(rows.agent), KEEP))[2]
    assert metrics["score"] == metrics["time_efficiency"] == metrics["delivered"] == 0
    assert metrics.get("grade", 0) < 0.2


def test_delivering_a_part_well_is_not_efficient():
    scenario = lane([{}, {}])
    _, _, metrics = episode(scenario, lambda rows: np.where((rows.agent == 0) & (rows.status == CHOOSING), 2, KEEP))
    assert (metrics["cost"], metrics["delivered"], metrics["cost_efficiency"]) == (10, 0.5, 0.5)


def test_the_grade_has_seven_parts_and_falls_with_difficulty():
    results = [
        [play(built_in(f"supply-{level}", seed), "greedy")[1] for seed in range(8)] for level in ("easy", "hard")
    ]
    assert len(GRADE) == 7 and sum(GRADE.values()) == pytest.approx(1)
    assert all(0 <= metrics[part] <= 1 for level in results for metrics in level for part in GRADE)
    easy, hard = (np.mean([metrics["grade"] for metrics in level]) for level in results)
    assert easy > hard + 0.1


def with_threats(scenario, *threats):
    """Each is a terminal, start, end, cause and threshold."""
    rows = [
        (terminal, 0, 1, start, end, cause, threshold, 0.1, 0) for terminal, start, end, cause, threshold in threats
    ]
    return replace(scenario, disruptions=np.array(rows, arrays.DISRUPTION))


def test_a_cascade_needs_its_cause():
    scenario = with_threats(
        lane([{"release": 20}]), (0, 2, 5, -1, 0), (1, 2, 3, 0, 0), (1, 5, 7, 0, 0), (1, 6, 9, 0, 0)
    )
    assert play(scenario, "greedy")[0].disruptions["start"].tolist() == [2, 5]


def test_an_overload_cascades():
    scenario = with_threats(lane([{}, {"release": 20}]), (1, 3, 5, 0, 0), (1, 8, 9, 0, 0))
    assert len(play(scenario, "greedy")[0].disruptions) == 0
    terminals = scenario.network.terminals.copy()
    terminals["storage"] = 9
    cramped = replace(scenario, network=replace(scenario.network, terminals=terminals, cache={}))
    assert play(cramped, "greedy")[0].disruptions["start"].tolist() == [3]


@pytest.mark.parametrize(("deadline", "pressure"), [(1, 0.49), (9, 0)])
def test_a_missed_deadline_raises_the_pressure_and_that_feeds_back(deadline, pressure):
    scenario = replace(lane([{"deadline": deadline}, {"release": 25}]), surge=0.5)
    scenario = with_threats(scenario, (0, 16, 17, -1, 0.5), (0, 20, 22, -1, 0.4))
    plan, _ = play(scenario, "greedy")
    assert plan.pressure[19] == pytest.approx(pressure)
    assert plan.disruptions["start"].tolist() == ([20] if pressure else [])
    assert plan.sizes[1] == pytest.approx(10 * (1 + 0.5 * pressure))


def first_sight(radius, disrupted=None, crowded=None):
    """The first row of a shipment at the head of a line of six terminals, with trouble or other freight somewhere."""
    terminals = [Terminal(name=f"T{at}", storage=30, handling=40, transfer_hours=1, risk=0.2) for at in range(6)]
    services = [
        Service(origin=f"T{at}", destination=f"T{at + 1}", mode=mode, hours=2, cost=cost, capacity=20, period=period)
        for at in range(5)
        for mode, cost, period in (("rail", 1, 6), ("truck", 9, None))
    ]
    shipments = [Shipment(origin="T0", destination="T5", size=10, release=3)]
    if crowded is not None:
        shipments += [Shipment(origin=f"T{crowded}", destination="T5", size=19, release=at % 12) for at in range(30)]
    disruptions = [] if disrupted is None else [Disruption(terminal=f"T{disrupted}", start=1, hours=40)]
    terms = Terms(radius=radius, horizon_hours=200)
    _, calls, _ = episode(build_scenario("line", terminals, services, shipments, disruptions, terms))
    rows = next(rows for rows in calls if 0 in rows.agent)
    return np.concatenate([rows.observation, rows.mask], axis=1)[rows.agent == 0].tolist()


@pytest.mark.parametrize("change", ["disrupted", "crowded"])
@pytest.mark.parametrize("radius", [1, 2, 3])
def test_the_radius_hides_what_lies_beyond_it(radius, change):
    assert first_sight(radius, **{change: radius + 1}) == first_sight(radius)
    assert first_sight(radius, **{change: radius}) != first_sight(radius)
    assert first_sight(None, **{change: radius + 1}) != first_sight(None)


def test_nobody_sees_a_disruption_or_an_order_before_its_time():
    def first_row(*changes):
        return episode(lane(*changes))[1][0].observation[0].tolist()

    small = {"size": 4}
    alone = first_row([small])
    assert first_row([small], [Disruption(terminal="A", start=1, hours=9)]) == alone
    assert first_row([small, small | {"release": 3, "notice": 2}]) == alone
    assert first_row([small, small | {"release": 3, "notice": 3}]) != alone


def test_a_played_scenario_pickles_without_its_cache():
    _, metrics = play(scenario := built_in("corridor-500"), "greedy")
    copy = pickle.loads(pickle.dumps(scenario))
    assert scenario.network.cache and not copy.network.cache
    assert play(copy, "greedy")[1] == metrics
