"""The option `control: flatland`."""

import numpy as np
import pytest
from pydantic import ValidationError

import wayside
from tracks import draw, passing_loop, play_out, simulator_for, train
from wayside.player import load_player
from wayside_envs.checking import check_domain
from wayside_envs.contract import CHOOSING, ENDED, random_policy
from wayside_envs.dialect import Game
from wayside_envs.errors import InputError
from wayside_envs.rail.baselines import greedy, shortest_path
from wayside_envs.rail.direct.observation import COMMON, ENTITY_FEATURES, FEATURES, WAY_FEATURES
from wayside_envs.rail.direct.shaping import REWARD_UNIT
from wayside_envs.rail.domain import RAIL
from wayside_envs.rail.dynamics import play
from wayside_envs.rail.files.writing import write_scenario
from wayside_envs.rail.network import (
    DO_NOTHING,
    EAST,
    FORWARD,
    NORTH,
    RIGHT,
    SOUTH,
    STOP,
    WEST,
    Network,
    transition_bit,
)
from wayside_envs.rail.observation import BRIEF, unsquash
from wayside_envs.rail.render import RailViewer
from wayside_envs.rail.reward import metrics
from wayside_envs.rail.scenario import Scenario
from wayside_envs.rail.simulator import Options
from wayside_envs.rail.state import Railway

LOOP, LINE = passing_loop(), draw([(0, 0), (0, 19)])
CROWDED = {"compact": True, "stations": 3, "networks": 2, "trains": 20, "line_length": 2, "malfunction_rate": 0.004}
CROWDED |= {"speeds": [1, 0.5, "1/3", 0.25]}


def crowded(seed, **changes):
    return RAIL.sources(CROWDED | changes, None)[0].draw(seed)


def meeting(network):
    trains = [train(network, (0, 1), EAST, (0, 18), arrival=40), train(network, (0, 18), WEST, (0, 1), arrival=40)]
    return Scenario.build("meeting", network, trains, 60)


def all_rows(scenario, baseline, **options):
    simulator = simulator_for([scenario], control="flatland", **options)
    policy, seen = baseline(simulator, 0), [simulator.reset()]
    while not seen[-1].episodes:
        seen.append(simulator.step(policy(seen[-1])))
    return simulator, type(seen[0]).concatenate(seen)


def test_trains_that_meet_head_on_end_at_once_and_pay_what_flatland_will_charge():
    simulator, rows = all_rows(meeting(LINE), shortest_path, rewards="default")
    assert rows.episodes[0].metrics["deadlocked"] == 1 and rows.episodes[0].metrics["arrived"] == 0
    assert simulator.scenes[0].journeys["last_row"].tolist() == [10, 10]
    # Each stands 9 cells from its target, which with both ends is 10 steps, at step 60, and was due at 40.
    assert np.bincount(rows.agent, rows.reward_parts[:, 0]) * REWARD_UNIT == pytest.approx([-30, -30])


def test_greedy_lets_trains_pass_in_a_loop():
    result, _ = play_out(meeting(LOOP), greedy, control="flatland")
    assert (result["arrived"], result["deadlocked"], result["score"]) == (1, 0, 1)


def test_a_train_sees_which_way_another_claims():
    trains = [train(LOOP, (0, 5), EAST, (0, 18)), train(LOOP, (0, 11), WEST, (0, 1), speed=0.25)]
    simulator = simulator_for([Scenario.build("claim", LOOP, trains, 60)], control="flatland")
    rows = simulator.reset()
    while not rows.mask[0, RIGHT]:
        rows = simulator.step(np.full(len(rows.agent), FORWARD))
    assert rows.mask[0].nonzero()[0].tolist() == [FORWARD, RIGHT, STOP]
    ways = [dict(zip(WAY_FEATURES, way, strict=True)) for way in rows.observation[0, COMMON:].reshape(5, -1)]
    assert [ways[FORWARD][name] for name in ("moves", "claimed", "in_the_way", "refuge")] == [1, 1, 1, 0]
    assert [ways[RIGHT][name] for name in ("moves", "claimed", "opposing", "refuge")] == [1, 0, 0, 2]
    assert not any(ways[STOP].values())
    [other] = rows.entities[0][rows.entity_mask[0]]
    assert [other[ENTITY_FEATURES.index(name)] for name in ("opposing", "speed")] == [1, 0.25]
    assert rows.observation[0, FEATURES.index("at_switch")] == 1


def best_way(rows, agent):
    seen = dict(zip(FEATURES, rows.observation[rows.agent == agent][0], strict=False))
    return {name.removeprefix("best."): value for name, value in seen.items()}


def test_of_two_trains_that_could_enter_one_track_from_both_ends_the_later_sees_the_first():
    simulator = simulator_for([meeting(LINE)], control="flatland")
    rows = simulator.reset()
    assert [best_way(rows, agent)["section_opposed"] for agent in (0, 1)] == [0, 0]
    rows = simulator.step(np.array([FORWARD, DO_NOTHING]))
    waiting = best_way(rows, 1)
    # Train 0 is on its way to this very cell, so all 17 cells between them are one section, with no haven.
    assert waiting["section_opposed"] > 1 and waiting["section_traffic"] == 0.5
    assert unsquash(waiting["section"], BRIEF) == pytest.approx(18)


def test_a_train_that_stands_in_anothers_way_is_blamed_and_one_in_a_haven_is_not():
    def halting(simulator, seed):
        return lambda rows: np.where(rows.mask[:, STOP], STOP, np.where(rows.mask[:, FORWARD], FORWARD, DO_NOTHING))

    both = meeting(LOOP)
    alone = Scenario.build("alone", LOOP, [both.train(0)], both.max_steps)
    blames = [all_rows(scenario, halting)[1].reward_parts[:, 3].sum() * REWARD_UNIT for scenario in (alone, both)]
    assert blames[0] == 0 and -0.5 * 2 * 60 < blames[1] < -0.5 * 2 * 45


def test_a_full_ring_of_trains_is_no_deadlock():
    grid, corners = np.zeros((2, 2), np.uint16), {(0, 0): NORTH, (0, 1): EAST, (1, 1): SOUTH, (1, 0): WEST}
    for cell, heading in corners.items():
        grid[cell] = transition_bit(heading, (heading + 1) % 4)
    ring, cells = Network(grid), list(corners)
    trains = [train(ring, cell, corners[cell], cells[number - 1]) for number, cell in enumerate(cells)]
    result, _ = play_out(Scenario.build("ring", ring, trains, 20), shortest_path, control="flatland", rewards="default")
    assert (result["arrived"], result["deadlocked"]) == (1, 0)


@pytest.mark.parametrize("ask", ["choices", "always"])
@pytest.mark.parametrize("seed", range(4))
def test_no_action_frees_a_deadlocked_train_and_the_log_replays(seed, ask):
    scenario = crowded(seed)
    simulator = simulator_for([scenario], record=True, control="flatland", ask=ask)
    policy, rows = random_policy(simulator, seed), simulator.reset()
    while not rows.episodes:
        assert ask == "choices" or rows.mask[rows.status == CHOOSING].all()
        rows = simulator.step(policy(rows))
    railway = Railway.start(scenario, "ecml2026")
    play(railway, simulator.actions(0))
    assert metrics(railway).items() <= rows.episodes[0].metrics.items()
    stuck = simulator.scenes[0].journeys["deadlocked"]
    places = railway.trains["node"][stuck]
    railway.episode["over"], railway.episode["max_steps"] = False, scenario.max_steps + 200
    play(railway, np.random.default_rng(seed).integers(1, 4, (200, scenario.agent_count), np.int8))
    assert stuck.any() and (railway.trains["node"][stuck] == places).all()


@pytest.mark.parametrize("baseline", [random_policy, greedy])
def test_the_penalty_parts_add_up_to_the_score(baseline):
    scenario = crowded(1)
    _, rows = all_rows(scenario, baseline, rewards="default")
    assert np.bincount(rows.agent[rows.status == ENDED]).tolist() == [1] * 20
    score = 1 + rows.reward_parts[:, 0].sum() * REWARD_UNIT / (20 * scenario.max_steps)
    assert score == pytest.approx(rows.episodes[0].metrics["score"], abs=1e-5)
    assert np.abs(rows.observation).max() <= 2


def test_the_observation_is_enough_to_avoid_most_deadlocks():
    careful, blind = (
        np.mean([play_out(crowded(seed), rule, control="flatland")[0]["deadlocked"] for seed in range(8)])
        for rule in (greedy, shortest_path)
    )
    assert careful < blind / 3


def test_the_rules_play_alike_under_either_observation():
    ours, tree = (play_out(crowded(2), greedy, control="flatland", observation=kind) for kind in ("routes", "tree"))
    assert ours[0] == tree[0] and (ours[1] == tree[1]).all()


def test_a_client_is_told_flatlands_actions():
    game = Game(RAIL, Options(control="flatland"), meeting(LOOP), greedy)
    system, user = game.dialect.messages(game.observe())
    assert (
        game.dialect.rules_under(Options(control="flatland"))
        == system["content"]
        != game.dialect.rules_under(Options())
    )
    assert "stop_moving" in system["content"] and "allowed do_nothing, move_forward" in user["content"]
    while not game.done:
        game.step(game.advice())
    assert game.metrics["arrived"] == 1


def test_what_needs_the_interlocking_is_refused():
    with pytest.raises(InputError, match=r"rail/planner: cannot play under these options.*greedy"):
        load_player("rail/planner", assignments={"control": "flatland"})
    with pytest.raises(InputError, match="rail/planner plans in the interlocking"):
        play_out(meeting(LOOP), RAIL.baselines["planner"], control="flatland")
    with pytest.raises(InputError, match="the policy has"):
        load_player("rail/pretrained", assignments={"control": "flatland"})
    with pytest.raises(ValidationError, match="observation: tree needs control: flatland"):
        Options(observation="tree")


@pytest.mark.parametrize("stations", [2, 3, 9, 25])
@pytest.mark.parametrize("single_track", [0, 0.5, 1])
def test_compact_networks_have_no_loose_end_and_every_train_can_run(stations, single_track):
    scenario = crowded(stations, stations=stations, single_track=single_track)
    network = scenario.network
    assert (network.nodes["exits"][:, 0] >= 0).all() and not network.level_free
    assert len(network.stations) == stations and {len(own.platforms) for own in network.stations} <= {2, 4}
    assert np.count_nonzero(network.grid) < 100 * stations
    for index in range(3):
        alone = Scenario.build("alone", network, [scenario.train(index)], scenario.max_steps)
        assert play_out(alone, shortest_path, control="flatland")[0]["arrived"] == 1


@pytest.mark.parametrize("changes", [{}, {"observation": "tree", "prediction_depth": 10, "ask": "always"}])
def test_it_keeps_the_contract(changes):
    check_domain(RAIL, CROWDED | {"trains": 4, "speeds": [1], "closures": 1}, {"control": "flatland", **changes})


def test_a_replay_shows_a_deadlock_and_the_pettingzoo_view_plays_one(tmp_path):
    write_scenario(meeting(LINE), path := tmp_path / "meeting.pkl")
    viewer = RailViewer(simulator := simulator_for([meeting(LINE)], control="flatland"))
    rows, policy = viewer.reset(), shortest_path(simulator, 0)
    while not rows.episodes:
        rows = viewer.step(policy(rows))
    [trains], [frame] = viewer.chart().layers, viewer.frame()
    assert [trains.states[state].name for state in frame["state"]] == ["Deadlocked"] * 2

    env, steps = wayside.make(path, domain="rail", options={"control": "flatland", "ask": "always"}), 0
    env.reset(seed=0)
    while env.agents:
        assert env.action_space(env.agents[0]).n == 5
        env.step(dict.fromkeys(env.agents, FORWARD))
        steps += 1
    assert steps == 9
