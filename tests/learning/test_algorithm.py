import json
import os
import signal
import time

import numpy as np
import psutil
import pytest
import ray
from ray.rllib.algorithms import Algorithm

from iterations import report_of
from toy_domains import Scenario, ScriptedSimulator
from wayside.learning import sampler
from wayside.policy import NetworkPolicy
from wayside_envs.errors import InputError, RunError


def weights(algorithm):
    modules = algorithm.learner_group.get_weights()
    return {(name, key): np.array(array).tobytes() for name, state in modules.items() for key, array in state.items()}


def after(algorithm, iterations):
    for _ in range(iterations):
        algorithm.train()
    return algorithm


def test_ppo_learns_a_masked_task(trained_score):
    assert trained_score("algorithm=ppo") == 1


def test_only_a_policy_for_each_group_can_serve_groups_that_want_different_things(trained_score):
    assert trained_score("domain=toy_domains:CONTRARY_SIGNS", "policies=per_group") == 1
    assert trained_score("domain=toy_domains:CONTRARY_SIGNS", "policies=shared") < 0.75


def test_mappo_solves_a_task_that_needs_its_central_critic_and_ppo_does_not(trained_score):
    relay = ["domain=toy_domains:RELAY", "learning.gae_lambda=0", "curriculum.stages.0.scenarios.agents=2"]
    assert trained_score(*relay, "algorithm=mappo") == 1
    assert trained_score(*relay, "algorithm=ppo") < 0.8


def test_the_seed_decides_the_weights(build):
    first, again, other = (weights(after(build(f"seed={seed}"), 3)) for seed in (5, 5, 6))
    assert first == again != other


def test_remote_runners_repeat_a_run_exactly_and_meet_each_fault(build, tmp_path, monkeypatch, caplog):
    """One test, since each new runner costs an import of RLlib."""
    algorithm = build("resources.runners=2")
    runners = algorithm.env_runner_group
    assert isinstance(algorithm, Algorithm)
    algorithm.save_checkpoint(tmp_path)
    expected = weights(after(algorithm, 6))

    os.kill(runners.foreach_env_runner(lambda _: os.getpid())[0], signal.SIGKILL)
    sizes = [report_of(algorithm).decisions for _ in range(10)]
    deadline = time.monotonic() + 180
    while sizes[-1] <= 900 and time.monotonic() < deadline:  # until the new runner has imported RLlib
        sizes.append(report_of(algorithm).decisions)
    assert min(sizes) < 900 < sizes[-1]
    assert runners.num_healthy_remote_workers() == 2

    # A frozen runner is replaced, and is not waited for once the run is interrupted.
    after(algorithm, 2).sampler.patience.timeout = 2
    frozen = psutil.Process(runners.foreach_env_runner(lambda _: os.getpid())[1])
    frozen.suspend()
    algorithm.is_interrupted = lambda: True
    after(algorithm, 3)
    assert "replaced" not in caplog.text
    algorithm.is_interrupted = lambda: False
    sizes, deadline = [report_of(algorithm).decisions for _ in range(4)], time.monotonic() + 180
    while sizes[-1] <= 900 and time.monotonic() < deadline:
        sizes.append(report_of(algorithm).decisions)
    assert min(sizes) < 900 < sizes[-1]
    assert "Runner 2 has not answered" in caplog.text
    assert not frozen.is_running() or frozen.status() == psutil.STATUS_ZOMBIE
    algorithm.sampler.patience.timeout = 600

    # Both runners are now new processes. Fragments that were ordered before a restore must not reach the learner.
    algorithm.load_checkpoint(tmp_path)
    assert weights(after(algorithm, 6)) == expected

    algorithm.load_checkpoint(tmp_path)
    runners.foreach_env_runner(lambda runner: setattr(runner.env, "supply", lambda _: Scenario(0, 0)))
    with pytest.raises(ValueError, match=r"(?s)zero-size array.*In runner 1.*toy_domains"):
        algorithm.train()

    algorithm.load_checkpoint(tmp_path)
    for actor in runners.foreach_env_runner(lambda _: ray.get_runtime_context().current_actor):
        ray.kill(actor)
        with pytest.raises(ray.exceptions.RayActorError):
            for _ in range(100_000):
                ray.get(actor.ping.remote())
    assert report_of(algorithm).decisions == 0
    monkeypatch.setattr(sampler, "OUTAGE_SECONDS", 0.4)
    with pytest.raises(RunError, match="all runners are lost"):
        algorithm.train()


def test_schedules_follow_the_decisions_if_given_and_else_the_minutes(build):
    schedule = ["learning.final_learning_rate=0.002", "learning.entropy=0.1", "learning.final_entropy=0"]
    by_decisions = build(*schedule, "stop={decisions: 1000000, minutes: 1000}")
    by_minutes = build(*schedule, "stop.decisions=null", "stop.minutes=1000")
    for algorithm, share in ((by_decisions, 0.25), (by_minutes, 0.5)):
        algorithm.decisions = 250_000
        algorithm.started -= 500 * 60
        result = algorithm.train()
        assert algorithm.report.learning["learning_rate"] == pytest.approx(0.01 - 0.008 * share, rel=0.01)
        assert algorithm.report.learning["entropy_weight"] == pytest.approx(0.1 - 0.1 * share, rel=0.01)
        assert not result["done"]
        algorithm.started -= 500 * 60
        assert algorithm.train()["done"]


def test_a_checkpoint_restores_everything(build, tmp_path):
    stages = "[{name: a, scenarios: {agents: 4}, advance: {decisions: 1500}}, {name: b, scenarios: {agents: 9}}]"
    settings = [f"curriculum.stages={stages}", "policies=per_group"]
    original, restored = after(build(*settings), 3), build(*settings)
    original.save(str(tmp_path / "saved"))
    restored.restore(str(tmp_path / "saved"))

    assert {file.suffix for file in (tmp_path / "saved").rglob("*.*")} == {".json", ".safetensors"}
    assert (restored.iteration, restored.decisions, restored.curriculum.stage) == (3, original.decisions, 1)
    assert restored.curriculum.state() == original.curriculum.state()
    assert weights(restored) == weights(original)
    toy = original.experiment
    exported = NetworkPolicy.load(tmp_path / "saved" / "policy", toy.domain, toy.options)
    np.testing.assert_array_equal(exported.actors["odd"]["0.weight"], original.export().actors["odd"]["0.weight"])
    # The next updates agree only if the optimiser and the random state came back too.
    original.sampler.restart()
    assert weights(after(restored, 2)) == weights(after(original, 2))


def test_a_checkpoint_that_cannot_be_used_is_refused_by_name(build, tmp_path):
    algorithm = after(build(), 1)
    algorithm.save_checkpoint(tmp_path)
    with pytest.raises(InputError, match="networks differ"):
        build("network.hidden=[8]").load_checkpoint(tmp_path)

    arrays, state = tmp_path / "checkpoint.safetensors", tmp_path / "checkpoint.json"
    damages = [
        (arrays, arrays.read_bytes()[:-1] + b"\x7f", "checksum"),
        (state, state.read_bytes()[:100], r"checkpoint\.json: damaged"),
        (state, json.dumps({"format": 99}).encode(), "format 99"),
    ]
    for file, content, message in damages:
        file.write_bytes(content)
        with pytest.raises(InputError, match=message):
            algorithm.load_checkpoint(tmp_path)


def test_a_weight_that_is_not_finite_stops_the_run(build):
    algorithm = build()
    state = algorithm.learner_group.get_weights()
    state["shared"]["critic.0.bias"][0] = np.nan
    algorithm.learner_group.set_weights(state)
    with pytest.raises(RunError, match="not a finite number"):
        algorithm.train()


@pytest.mark.parametrize("column", ["observation", "reward"])
def test_a_domain_that_gives_nan_stops_the_run(build, monkeypatch, column):
    def spoilt_step(simulator, actions, step=ScriptedSimulator.step):
        rows = step(simulator, actions)
        getattr(rows, column)[0] = np.nan
        return rows

    monkeypatch.setattr(ScriptedSimulator, "step", spoilt_step)
    with pytest.raises(RunError, match="not a finite number"):
        build().train()
