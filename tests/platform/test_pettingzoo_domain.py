from pathlib import Path

import numpy as np
import pytest

from wayside.config import load_experiment
from wayside.evaluate import evaluate
from wayside_envs.contract import CHOOSING, CUT_OFF, ENDED, Spec, random_policy
from wayside_envs.errors import InputError
from wayside_envs.pettingzoo_domain import PETTINGZOO, Options
from wayside_envs.registry import open_sources


def start(env, scenarios="pettingzoo/default", **kwargs):
    options = Options(env=env, kwargs=kwargs)
    (source,) = open_sources(PETTINGZOO, scenarios, options)
    return PETTINGZOO.simulator(1, lambda _: source.draw(8), options)


def lines(rows):
    return list(zip(*(column.tolist() for column in (rows.agent, rows.reward, rows.elapsed, rows.status)), strict=True))


def test_a_parallel_environment_by_hand():
    simulator = start("zoo_games:Market", days=2)
    rows = simulator.reset()
    assert (rows.group.tolist(), rows.observation.tolist()) == ([0, 1], [[0, 0, 1], [0, 8, 0]])
    assert rows.summary.tolist() == [[0, 4, 0.5]] * 2
    assert rows.mask.tolist() == [[0, 0, 1, 1], [1, 0, 0, 0]]
    for refused in [0, 0], [3, 1], [3, -4], [3]:
        with pytest.raises(ValueError, match="action"):
            simulator.step(np.array(refused))

    rows = simulator.step(np.array([3, 0]))
    assert lines(rows) == [(0, 2, 1, ENDED), (1, 5, 1, CHOOSING), (2, 0, 0, CHOOSING)]
    rows = simulator.step(np.array([99, 1, 0]))
    assert lines(rows) == [(1, 6, 1, CUT_OFF), (2, 5, 1, CUT_OFF), (3, 0, 0, ENDED)]
    assert rows.summary[0].tolist() == [2, 8, 0]
    assert rows.episodes[0].metrics == {"score": (2 + 11 + 5) / 3, "decisions": 4}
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
        sources = open_sources(PETTINGZOO, "pettingzoo/default", options)
        (row,) = evaluate(PETTINGZOO, options, lambda *_: lambda rows: 2 - rows.mask[:, ::-1].argmax(1), sources, [0])
        assert row["score"] == 1 + 2 + 1


def test_a_config_names_the_environment(folder):
    text = "domain: pettingzoo\noptions: {env: zoo_games}\nstop: {minutes: 1}\ncurriculum: {stages: pettingzoo/default}"
    Path("c.yaml").write_text(text)
    experiment = load_experiment("c.yaml")
    assert experiment.spec == Spec(3, 3, ("0", "1", "2", "3"), ("seller", "buyer"))
    assert experiment.stages[0][0].max_agents == 4
    for override, message in {
        "options={}": "the option env is not set",
        "options.env=zoo_games:Shop": "cannot make the environment 'zoo_games:Shop'",
        "options.env=builtins:dict": "makes a dict, not a PettingZoo environment",
        "options.kwargs.weeks=1": "unexpected keyword argument 'weeks'",
        "options.kwargs.continuous=true": "only Discrete and MultiDiscrete",
        "curriculum.stages=.": "reads no files",
    }.items():
        with pytest.raises(InputError, match=message):
            load_experiment("c.yaml", [override])
