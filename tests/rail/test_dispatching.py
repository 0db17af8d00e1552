"""Full service, closed track, running states, and the planner's cancellations."""

from dataclasses import replace

import numpy as np
import pytest
from pydantic import ValidationError

from tracks import draw, passing_loop, play_out, simulator_for, train
from wayside_envs.contract import ENDED, random_policy
from wayside_envs.errors import InputError
from wayside_envs.rail.baselines import greedy, shortest_path
from wayside_envs.rail.domain import RAIL
from wayside_envs.rail.dynamics import play
from wayside_envs.rail.files.reading import read_scenarios
from wayside_envs.rail.files.writing import write_scenario
from wayside_envs.rail.network import EAST, FORWARD, WEST
from wayside_envs.rail.planner.policy import planner
from wayside_envs.rail.planner.tuning import Tuning
from wayside_envs.rail.render import RailViewer
from wayside_envs.rail.scenario import Closure, Malfunctions, Scenario, Standing
from wayside_envs.rail.simulator import Options
from wayside_envs.rail.state import COLLISION, DONE, MOVING, Railway

LOOP, LINE = passing_loop(), draw([(0, 0), (0, 19)])
BUSY = {"stations": 4, "networks": 2, "trains": 20, "speeds": [1, 0.6], "line_length": [3, 4], "travel_factor": 1}


def busy(seed, **changes):
    return replace(RAIL.sources(BUSY | changes, None)[0].draw(seed), max_steps=20_000)


def stay_off_or_skip(simulator, seed):
    return lambda rows: np.where(rows.mask[:, -1], rows.mask.shape[1] - 1, rows.mask.argmax(axis=1))


def quick_planner(simulator, seed):
    return planner(simulator, seed, Tuning(effort=500))


@pytest.mark.parametrize("policy", [greedy, quick_planner, random_policy, stay_off_or_skip])
def test_under_full_service_no_policy_skips_a_stop_or_cancels_a_train(policy):
    scenario = busy(0, malfunction_rate=0.005)
    scored, full = (play_out(scenario, policy, rewards="default", service=kind)[0] for kind in ("scored", "full"))
    assert scored["stops_served"] < 1
    assert (full["stops_served"], full["cancelled"], full["arrived"]) == (1, 0, 1)


@pytest.mark.parametrize("policy", [shortest_path, planner])
def test_under_full_service_a_train_goes_round_its_target_to_a_stop(policy):
    trains = [train(LOOP, (0, 1), EAST, (0, 10), stops=[([(0, 16)], EAST, 100, 0)])]
    result, _ = play_out(Scenario.build("round", LOOP, trains, 100), policy, service="full")
    assert (result["stops_served"], result["arrived"]) == (1, 1)


def test_stops_served_and_trains_cancelled_are_shares():
    stops = [([(0, column)], EAST, 100, 0) for column in (4, 6, 8)]
    trains = [train(LINE, (0, 1), EAST, (0, 7), stops), train(LINE, (0, 1), EAST, (0, 9), stops[:1], departure=99)]
    result, _ = play_out(Scenario.build("shares", LINE, trains, 50), shortest_path)
    assert (result["stops_served"], result["cancelled"]) == (0.5, 0.5)


def test_full_service_needs_the_interlocking():
    with pytest.raises(ValidationError, match="service: full needs control: interlocking"):
        Options(service="full", control="flatland")


def test_a_ring_line_that_would_lose_its_stops_is_refused(tmp_path):
    ring = train(LINE, (0, 1), EAST, (0, 1), stops=[([(0, 9)], EAST, 100, 0)])
    write_scenario(Scenario.build("ring", LINE, [ring], 100), tmp_path / "ring.pkl")
    with pytest.raises(InputError, match=r"ring\.pkl: train 0 of ring starts on its target"):
        RAIL.sources(tmp_path / "ring.pkl", Options())


def closed(network, *closures):
    return Scenario.build("closed", network, [train(network, (0, 1), EAST, (0, 18), arrival=19)], 99, closures=closures)


@pytest.mark.parametrize(("column", "arrival"), [(12, 37), (5, 43)])
def test_no_train_enters_or_leaves_a_closed_cell(column, arrival):
    """The train is in column 5 after step 6. It moves again in step 31, with 7 or 13 cells to go."""
    scenario = closed(LINE, Closure(((0, column),), 7, 30))
    railway = Railway.start(scenario, "ecml2026")
    play(railway, np.full((99, 1), FORWARD, np.int8))
    assert railway.episode["step"] == arrival and railway.trains["penalties"][0, COLLISION] == -250
    for control in ("interlocking", "flatland"):
        result, log = play_out(scenario, greedy, control=control)
        assert len(log) == arrival and result["penalty_collision"] == 0


@pytest.mark.parametrize(
    ("policy", "control"), [(greedy, "interlocking"), (planner, "interlocking"), (greedy, "flatland")]
)
def test_trains_go_round_closed_track(policy, control):
    assert len(play_out(closed(LOOP, Closure(((0, 10),), 0, 80)), policy, control=control)[1]) == 21


@pytest.mark.parametrize("policy", [random_policy, quick_planner])
@pytest.mark.parametrize("seed", range(4))
def test_every_train_arrives_once_closures_end(seed, policy):
    scenario = busy(seed, closures=12, malfunction_rate=0.003)
    result, log = play_out(scenario, policy, service="full")
    assert len(scenario.closures) == 12 and (result["arrived"], result["penalty_collision"]) == (1, 0)
    assert log.shape != play_out(replace(scenario, closures=()), policy, service="full")[1].shape


def test_closures_are_saved_checked_and_shown(tmp_path):
    scenario = closed(LINE, Closure(((0, 12), (0, 13)), 7, 30))
    write_scenario(scenario, tmp_path / "closed.pkl")
    assert read_scenarios(tmp_path / "closed.pkl")[0].closures == scenario.closures
    with pytest.raises(InputError, match=r"closure 0: the map has no track at \(1, 3\)"):
        closed(LINE, Closure(((1, 3),), 7, 30))
    viewer = RailViewer(simulator := simulator_for([scenario]))
    rows, policy, shown = viewer.reset(), greedy(simulator, 0), []
    cells, trains = viewer.chart().layers
    while not rows.episodes:
        rows = viewer.step(policy(rows))
        closures, running = viewer.frame()
        shown.append((cells.states[closures["state"][0]].name, trains.states[running["state"][0]].why))
    assert [step for step, (name, _) in enumerate(shown, 1) if name == "Closed track"] == list(range(6, 31))
    assert "is closed" in shown[20][1]


def running(network, *columns):
    """Trains that have run towards each other from the ends for a while, and one that has arrived."""
    trains = [train(network, (0, 1), EAST, (0, 18)), train(network, (0, 18), WEST, (0, 1))]
    standings = [Standing(MOVING, network.node((0, at), way)) for at, way in zip(columns, (EAST, WEST), strict=True)]
    return Scenario.build("running", network, [*trains, trains[0]], 99, step=9, standings=[*standings, Standing(DONE)])


@pytest.mark.parametrize("control", ["interlocking", "flatland"])
def test_running_trains_are_taken_over_and_pass_each_other(control):
    simulator = simulator_for([running(LOOP, 4, 15)], control=control)
    policy, seen = greedy(simulator, 0), [simulator.reset()]
    while not seen[-1].episodes:
        seen.append(simulator.step(policy(seen[-1])))
    assert seen[-1].episodes[0].metrics["score"] == seen[-1].episodes[0].metrics["arrived"] == 1
    assert sorted(agent for rows in seen for agent in rows.agent[rows.status == ENDED]) == [0, 1, 2]


def test_a_state_with_no_safe_way_on_plays_only_without_the_interlocking():
    with pytest.raises(InputError, match=r"running: at step 9, .* no safe way .* control: flatland"):
        play_out(running(LINE, 4, 15), greedy)
    assert play_out(running(LINE, 4, 15), greedy, control="flatland")[0]["deadlocked"] == 2 / 3


@pytest.mark.parametrize(
    ("rewards", "down", "cancelled"), [("default", 40, 1), ("default", 10, 0), ("ecml2026", 40, 0)]
)
def test_the_planner_cancels_a_train_only_where_the_score_gains(rewards, down, cancelled):
    """Cancelling costs 18, or 90 under the ECML weights. Running costs about the time of the breakdown."""
    trains = [train(LINE, (0, 1), EAST, (0, 18), arrival=19)]
    scenario = Scenario.build("doomed", LINE, trains, 200, [Malfunctions.scheduled(0, 1, down)])
    ours, _ = play_out(scenario, planner, rewards=rewards)
    always, _ = play_out(scenario, lambda *given: planner(*given, Tuning(cancels=False)), rewards=rewards)
    assert (ours["cancelled"], always["cancelled"]) == (cancelled, 0)
    assert ours["score"] > always["score"] if cancelled else ours["score"] == always["score"]
    assert play_out(scenario, planner, rewards=rewards, service="full")[0]["cancelled"] == 0
