import sys
from pathlib import Path

import cloudpickle
import gymnasium
import numpy as np
import pytest
import zoo_games
from gymnasium import spaces

from wayside.config import load_experiment
from wayside_envs.contract import CHOOSING, CUT_OFF, ENDED, Spec, random_policy
from wayside_envs.errors import InputError
from wayside_envs.pettingzoo_domain import PETTINGZOO, Options, finding
from wayside_envs.registry import open_sources


def start(env, scenarios="pettingzoo/default", **kwargs):
    options = Options(env=env, kwargs=kwargs)
    (source,) = open_sources(PETTINGZOO, scenarios, options)
    return PETTINGZOO.simulator(1, lambda _: source.draw(8), options)


def lines(rows):
    return list(zip(*(column.tolist() for column in (rows.agent, rows.reward, rows.elapsed, rows.status)), strict=True))


def play_out(simulator, policy=None):
    """The rows of each call, to the end of the first episode."""
    policy, history = policy or random_policy(simulator, 0), [simulator.reset()]
    while not history[-1].episodes:
        history.append(simulator.step(policy(history[-1])))
    return history


def test_a_parallel_environment_by_hand():
    simulator = start("zoo_games:Market", days=2)
    rows = simulator.reset()
    assert (rows.group.tolist(), rows.observation.tolist()) == ([0, 1], [[0, 0, 1], [0, 8, 0]])
    assert rows.summary.tolist() == [[0, 0, 1, 0, 8, 0, 0, 0, 0]] * 2
    assert rows.mask.tolist() == [[0, 0, 1, 1], [1, 0, 0, 0]]
    for refused in [0, 0], [3, 1], [3, -4], [3]:
        with pytest.raises(ValueError, match="action"):
            simulator.step(np.array(refused))

    rows = simulator.step(np.array([3, 0]))
    assert lines(rows) == [(0, 2, 1, ENDED), (1, 5, 1, CHOOSING), (2, 0, 0, CHOOSING)]
    rows = simulator.step(np.array([99, 1, 0]))
    assert lines(rows) == [(1, 6, 1, CUT_OFF), (2, 5, 1, CUT_OFF), (3, 0, 0, ENDED)]
    assert rows.summary[0].tolist() == [0, 0, 0, 2, 8, 2, 8, 0, 0]
    assert rows.episodes[0].metrics == {"score": 18 / 3, "team_return": 2 + 11 + 5, "steps": 2, "decisions": 4}
    assert lines(simulator.step(np.zeros(3, int))) == [(0, 0, 0, CHOOSING), (1, 0, 0, CHOOSING)]


def test_a_turn_based_environment_by_hand():
    simulator = start("zoo_games:Nim")
    assert lines(simulator.reset()) == [(0, 0, 0, CHOOSING)]
    assert lines(simulator.step(np.array([1]))) == [(1, 0, 0, CHOOSING)]
    rows = simulator.step(np.array([0]))
    assert (lines(rows), rows.mask.tolist()) == ([(0, 0, 1, CHOOSING)], [[True, False]])
    rows = simulator.step(np.array([0]))
    assert lines(rows) == [(1, -3, 1, ENDED), (0, 1, 1, ENDED)]
    assert rows.episodes[0].metrics["score"] == -1


@pytest.mark.parametrize(("env", "kwargs"), [("zoo_games:Market", {"days": 50}), ("zoo_games:Nim", {"sticks": 50})])
@pytest.mark.parametrize("max_steps", [3, 1000])
def test_many_scenes_keep_the_contract(env, kwargs, max_steps):
    options = Options(env=env, kwargs=kwargs)
    (source,) = open_sources(PETTINGZOO, {"max_steps": max_steps}, options)
    games = [source.draw(seed) for seed in range(5)]
    simulator = PETTINGZOO.simulator(3, lambda scene: games.pop() if games and scene != 1 else None, options)
    policy, rows = random_policy(simulator, 0), simulator.reset()
    ended, seeds, endings = {0: [], 2: []}, [], set()
    while len(rows.agent):
        assert (np.diff(rows.scene) >= 0).all()
        assert rows.mask.any(axis=1).all()
        for scene, agent, status in zip(rows.scene, rows.agent, rows.status, strict=True):
            assert agent not in ended[scene]
            ended[scene] += [] if status == CHOOSING else [agent]
            endings.add(status)
        for episode in rows.episodes:
            assert sorted(ended[episode.scene]) == list(range(source.max_agents))
            assert episode.metrics["decisions"] <= max_steps * source.max_agents
            ended[episode.scene] = []
            seeds.append(episode.scenario.seed)
        rows = simulator.step(policy(rows))
    assert sorted(seeds) == [0, 1, 2, 3, 4]
    assert (CUT_OFF in endings) == (max_steps == 3 or "Market" in env)


def test_our_own_view_comes_back_with_the_same_return():
    kwargs = {"scenarios": {"runners": 4}, "domain": "relay_domain:RELAY"}
    for view in "parallel_env", "aec_env":
        options = Options(env=f"wayside.views:{view}", kwargs=kwargs)
        (source,) = open_sources(PETTINGZOO, "pettingzoo/default", options)
        history = play_out(PETTINGZOO.referee(source, options), lambda rows: 2 - rows.mask[:, ::-1].argmax(1))
        assert history[-1].episodes[0].metrics["score"] == 1 + 2 + 1


def test_a_config_names_the_environment(folder):
    text = "domain: pettingzoo\noptions: {env: zoo_games}\nstop: {minutes: 1}\ncurriculum: {stages: pettingzoo/default}"
    Path("c.yaml").write_text(text)
    experiment = load_experiment("c.yaml")
    assert experiment.spec == Spec(3, 9, ("0", "1", "2", "3"), ("seller", "buyer"))
    assert experiment.stages[0][0].max_agents == 4
    for override, message in {
        "options={}": "the option env is not set",
        "options.env=zoo_games:Shop": "cannot make the environment 'zoo_games:Shop'",
        "options.env=builtins:dict": "makes a dict, not a PettingZoo or Gymnasium environment",
        "options.kwargs.weeks=1": "unexpected keyword argument 'weeks'",
        "options.kwargs.continuous=true": "seller_0 has continuous actions and buyer_2 discrete ones",
        "options.env=CartPole-v99": "cannot make the environment 'CartPole-v99': VersionNotFound",
        "curriculum.stages=.": "reads no files",
    }.items():
        with pytest.raises(InputError, match=message):
            load_experiment("c.yaml", [override])


@pytest.mark.parametrize("silence", ["left out", "none"])
def test_an_agent_without_an_observation_has_no_row_and_loses_nothing(silence):
    simulator = start("zoo_games:Shifts", awake=[[0, 1, 4, 5], [1, 4]], silence=silence)
    assert lines(simulator.reset()) == [(0, 0, 0, CHOOSING)]
    assert lines(simulator.step(np.array([1]))) == [(0, 1, 1, CHOOSING), (1, 1, 1, CHOOSING)]
    assert lines(simulator.step(np.array([2, 1]))) == [(0, 2 + 3 + 4, 3, CHOOSING), (1, 2 + 3 + 4, 3, CHOOSING)]
    rows = simulator.step(np.array([0, 2]))
    assert lines(rows) == [(0, 5, 1, CUT_OFF), (1, 5, 1, CUT_OFF)]
    assert rows.observation.tolist() == [[15], [14]]
    assert (rows.episodes[0].metrics["score"], simulator.agent_steps) == (15, 10)
    env = zoo_games.Shifts.latest
    assert env.sent == [{"w0": 1}, {"w0": 2, "w1": 1}, {}, {}, {"w0": 0, "w1": 2}]
    assert env.looked_up == [[1, 0], [2, 1], [2, 1], [2, 1], [0, 2]]


def test_a_turn_without_an_observation_repeats_the_latest_action():
    history = play_out(start("zoo_games:Nim", sticks=9, blind=[6]), lambda rows: 1 - rows.agent)
    assert [rows.observation[0, 0] for rows in history[:3]] == [9, 7, 4]
    assert lines(history[3]) == [(0, 0, 2, CHOOSING)]


def test_numbers_in_info_become_metrics():
    options = Options(env="zoo_games:Shifts", kwargs={"awake": [[0, 5], [0]]}, summed_info=["bumps"])
    (source,) = open_sources(PETTINGZOO, "pettingzoo/default", options)
    metrics = play_out(PETTINGZOO.referee(source, options))[-1].episodes[0].metrics
    own = {"score": 15, "team_return": 30, "steps": 5, "decisions": 2}
    assert metrics == own | {"bumps": (0 + 5) / 2, "hour": 5, "late": 1, "info_score": -1}


def test_box_actions_are_scaled_to_their_bounds_and_masked():
    simulator = start("zoo_games:Dials")
    rows = simulator.reset()
    assert simulator.continuous
    assert rows.mask.tolist() == [[1, 1, 1, 1], [1, 0, 0, 0]]
    for refused in np.zeros(2), np.zeros((2, 3)), np.full((2, 4), np.nan):
        with pytest.raises(ValueError, match="action"):
            simulator.step(refused)
    rows = simulator.step(np.float32([[-1, 1, 0, 7], [0.5, np.nan, 9, 9]]))
    assert rows.observation.tolist() == [[0, 2, -2, 4], [17.5, 0, 0, 0]]
    with pytest.raises(InputError, match="the actions of small_0 have no bounds"):
        start("zoo_games:Dials", bounded=False)


@pytest.mark.parametrize("shape", [[6, 5, 3], [2, 6, 5], [6, 5]])
def test_pictures_stay_bytes_beside_the_vector(shape):
    options = Options(env="zoo_games:Camera", kwargs={"shape": shape})
    spec, env = PETTINGZOO.spec(options), zoo_games.Camera(shape)
    rows, (seen, _) = start(options.env, shape=shape).reset(), env.reset(seed=8)
    upright = {3: seen["picture"], 5: np.moveaxis(np.atleast_3d(seen["picture"]), 0, 2)}[shape[-1]]
    assert rows.image.dtype == np.uint8
    assert np.array_equal(rows.image[0], upright if len(shape) == 3 else seen["picture"][..., None])
    assert spec.image == rows.image.shape[1:]
    assert spec.features == ("gear.0", "gear.1", "gear.2", "speed")
    assert rows.observation[0].tolist() == [*np.eye(3)[seen["gear"] - 1], *seen["speed"]]
    inputs = np.concatenate([rows.observation[0], rows.image[0].ravel()])
    assert np.array_equal(inputs[PETTINGZOO.flat_order(options)], spaces.flatten(env.observation_space, seen))


def test_a_smaller_picture_is_padded_and_the_other_parts_keep_their_places():
    small = start("zoo_games:Camera", shape=[4, 5, 3]).reset()
    padded = start("zoo_games:Camera", {"kwargs": {"shape": [4, 5, 3]}}, shape=[6, 7, 3]).reset()
    assert np.array_equal(padded.image, np.pad(small.image, [(0, 0), (0, 2), (0, 2), (0, 0)]))
    assert np.array_equal(padded.observation, small.observation)
    with pytest.raises(InputError, match=r"the picture of agent_0 has the shape \(4, 8, 3\), not \(6, 7, 3\)"):
        start("zoo_games:Camera", {"kwargs": {"shape": [4, 8, 3]}}, shape=[6, 7, 3])


def test_the_state_is_the_summary_and_is_asked_for_only_when_needed():
    history = play_out(start("zoo_games:Crowd", secret=True))
    assert [rows.summary[0].tolist() for rows in history] == [[0, 1], [1, 2], [2, 3], [-3, -4]]
    assert zoo_games.Crowd.latest.states == 4

    history = play_out(start("zoo_games:Crowd"))
    assert [rows.summary[0].tolist() for rows in history] == [[0, 1], [1, 2], [2, 3], [3, 4]]
    assert zoo_games.Crowd.latest.states == 0

    options = Options(env="zoo_games:Crowd", kwargs={"secret": True})
    play_out(PETTINGZOO.referee(open_sources(PETTINGZOO, "pettingzoo/default", options)[0], options))
    assert zoo_games.Crowd.latest.states == 0


def test_an_environment_without_a_working_state_is_summarized_by_its_observations(caplog):
    for rows in play_out(start("pettingzoo.classic.rps.rps:parallel_env", max_cycles=2)):
        assert rows.summary[0].tolist() == rows.observation.ravel().tolist()
    assert not caplog.text
    assert start("zoo_games:BrokenCrowd").reset().summary[0].tolist() == [0, 1]
    assert "its state() raises KeyError('position')" in caplog.text


def test_a_state_that_ends_with_the_agents_keeps_its_latest_value():
    history = play_out(start("zoo_games:LiveCrowd"))
    assert [rows.summary[0].tolist() for rows in history] == [[0, -1], [-1, -2], [-2, -3], [-2, -3]]


@pytest.mark.parametrize("name", ["__main__:Mine", "Mine-v0"])
def test_an_environment_from_a_cell_may_be_defined_anew_and_travels_with_its_options(name, monkeypatch):
    monkeypatch.setattr(finding, "received", {})
    with monkeypatch.context() as notebook:
        for height in (4, 7):

            class Mine(zoo_games.Camera):
                def __init__(self, shape=(height, 5, 3)):
                    super().__init__(shape)

            notebook.setattr(sys.modules["__main__"], "Mine", Mine, raising=False)
            notebook.setitem(gymnasium.registry, "Mine-v0", gymnasium.envs.registration.EnvSpec("Mine-v0", Mine))
            assert PETTINGZOO.spec(Options(env=name)).image == (height, 5, 3)
        sent = cloudpickle.dumps(Options(env=name))
    with pytest.raises(InputError, match="cannot make the environment"):
        start(name)
    assert cloudpickle.loads(sent) == Options(env=name)
    assert start(name).reset().image.shape == (1, 7, 5, 3)


def test_very_many_agents_are_summarized_by_group():
    rows = start("zoo_games:Crowd", {"kwargs": {"size": 5}}, size=5000).reset()
    assert rows.summary.tolist() == [[(0 + 2 + 4) / 3, (1 + 3) / 2]] * 5


def test_environments_are_reused_and_few_are_kept():
    options = Options(env="zoo_games:Crowd", kwargs={"size": 30})
    games = {size: open_sources(PETTINGZOO, {"kwargs": {"size": size}}, options)[0] for size in range(1, 21)}
    sizes = iter([1, 2] * 5 + list(games))
    simulator = PETTINGZOO.simulator(1, lambda _: games[next(sizes)], options)
    used = [play_out(simulator) and zoo_games.Crowd.latest for _ in range(30)]
    assert len(set(used[:10])) == 2
    assert sum(not env.closed for env in set(used)) == 5


def test_simple_spread_climbs_from_one_agent_to_ten():
    from mpe2 import simple_spread_v4

    options = Options(env="mpe2.simple_spread_v4", kwargs={"N": 10, "max_cycles": 2})
    for count in 1, 4, 10:
        (source,) = open_sources(PETTINGZOO, {"kwargs": {"N": count}}, options)
        assert (source.name, source.max_agents) == (f"pettingzoo/N={count}", count)
        history = play_out(start(options.env, {"kwargs": {"N": count}}, **options.kwargs))
        seen, _ = simple_spread_v4.parallel_env(N=count).reset(seed=8)
        padded = np.pad(list(seen.values()), [(0, 10 - count), (0, 60 - 6 * count)])
        assert np.array_equal(history[0].observation, padded[:count])
        assert np.array_equal(history[0].summary[0], padded.ravel())
        assert len(history) == 3
    with pytest.raises(InputError, match=r'{"N": 11} does not fit .* agent_10.* must describe the largest case'):
        open_sources(PETTINGZOO, {"kwargs": {"N": 11}}, options)
    with pytest.raises(InputError, match="the actions of agent_0 are continuous"):
        open_sources(PETTINGZOO, {"kwargs": {"continuous_actions": True}}, options)


FORAGING, WAREHOUSE = "lbforaging:Foraging-5x5-2p-1f-v3", "rware:rware-tiny-2ag-v2"


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("name", "kwargs", "episodes", "endings"),
    [
        (FORAGING, {}, 20, {ENDED, CUT_OFF}),
        (WAREHOUSE, {"max_steps": 20, "request_queue_size": 30}, 2, {CUT_OFF}),
        (WAREHOUSE, {"max_inactivity_steps": 5}, 1, {ENDED}),
        ("CartPole-v1", {"max_episode_steps": 20}, 10, {ENDED, CUT_OFF}),
        ("Taxi-v3", {"max_episode_steps": 10}, 2, {CUT_OFF}),
    ],
)
def test_each_gymnasium_episode_is_that_of_a_fresh_environment(name, kwargs, episodes, endings):
    import gymnasium

    options, seeds, found = Options(env=name), iter(range(episodes)), set()
    (source,) = open_sources(PETTINGZOO, {"kwargs": kwargs}, options)
    simulator, many = PETTINGZOO.simulator(1, lambda _: source.draw(next(seeds)), options), source.max_agents > 1
    policy = random_policy(simulator, 0)
    for seed in range(episodes):
        env, rows = gymnasium.make(name, **kwargs), simulator.reset()
        (seen, info), earned, over = env.reset(seed=seed), [], False
        while True:
            assert np.array_equal(rows.observation.ravel(), spaces.flatten(env.observation_space, seen))
            assert np.array_equal(rows.mask[0], info.get("action_mask", np.ones(rows.mask.shape[1])))
            assert bool(rows.episodes) == over
            if over:
                break
            actions = policy(rows)
            seen, rewards, terminated, truncated, info = env.step(actions.tolist() if many else int(actions[0]))
            rows, over = simulator.step(actions), terminated or truncated
            assert rows.reward == pytest.approx(rewards)
            earned.append(np.sum(rewards))
        metrics = rows.episodes[0].metrics
        assert (metrics["team_return"], metrics["steps"]) == (pytest.approx(sum(earned)), len(earned))
        assert metrics["score"] == metrics["team_return"] / source.max_agents
        found.update(rows.status.tolist())
        if name == FORAGING:
            assert (rows.status[0] == ENDED) == (sum(earned) > 0)
    assert found == endings


def test_an_environment_gets_its_own_time_limit_and_enums():
    history = play_out(start(FORAGING, max_episode_steps=70), lambda rows: np.zeros(2, int))
    assert history[-1].episodes[0].metrics["steps"] == 70
    from rware.warehouse import RewardType

    from wayside_envs.pettingzoo_domain.making import make_env

    for given in "GLOBAL", 0:
        assert make_env(Options(env=WAREHOUSE, kwargs={"reward_type": given}))._env.reward_type is RewardType.GLOBAL


def test_the_agents_of_a_gymnasium_environment_may_end_apart():
    history = play_out(start("zoo_games:Race"), lambda rows: rows.mask.argmax(axis=1))
    assert [lines(rows) for rows in history[1:]] == [[(0, 3, 1, ENDED), (1, 3, 1, CHOOSING)], [(1, 3, 1, ENDED)]]
