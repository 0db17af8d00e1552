import pytest
from pettingzoo.test import parallel_api_test, parallel_seed_test

import wayside
from wayside_envs.rendezvous import Rendezvous

pytestmark = pytest.mark.usefixtures("ray_running")


def test_rendezvous_is_a_sound_environment():
    parallel_api_test(Rendezvous())
    parallel_seed_test(Rendezvous)


def test_a_sparse_task_is_solved_with_its_curriculum_and_not_without(tmp_path):
    climbed = wayside.train("rendezvous", out=tmp_path / "climbed")
    direct = wayside.train("rendezvous", {"curriculum": {"stages": "pettingzoo/default"}}, out=tmp_path / "direct")
    assert climbed.metrics["curriculum/stage"].values[-1] == 3
    assert [run.metrics["validation/score"].values[-1] for run in (climbed, direct)] == [1, 0]


@pytest.mark.parametrize("continuous", [False, True])
def test_simple_spread_climbs_from_one_agent_to_ten(tmp_path, monkeypatch, continuous):
    monkeypatch.setattr("wayside.training.interval.LOG_SECONDS", 0)  # Or a point on the curve spans several batches.
    changes = {"options.kwargs.continuous_actions": continuous, "stop": {"env_steps": 1000}, "validation.episodes": 1}
    changes |= {"learning.batch_size": 500, "curriculum.advance.decisions": 300, "curriculum.rehearsal": 0}
    run = wayside.train("spread-ten", changes | {"resources": {"runners": 0, "scenes": 2}}, out=tmp_path / "run")
    assert run.metrics["episode/agents"].values[[0, -1]].tolist() == [1, 10]
