import numpy as np
import pytest
import torch
import yaml

from iterations import report_of
from wayside.config import load_experiment
from wayside.learning import algorithm as algorithms
from wayside.learning.env_runner import ArrayRunner, Request
from wayside.learning.learner import MEASURES
from wayside_envs.errors import InputError


@pytest.fixture
def build(ray_running, tmp_path):
    config = {
        "domain": "toy_domains:SIGNS",
        "stop": {"decisions": 20_000},
        "learning": {"batch_size": 1000, "minibatch_size": 250},
        "resources": {"runners": 0, "scenes": 8},
        "curriculum": {"stages": "signs/small"},
    }
    (tmp_path / "toy.yaml").write_text(yaml.safe_dump(config))
    built = []

    def build_algorithm(*overrides):
        built.append(algorithms.algorithm_config(load_experiment(tmp_path / "toy.yaml", overrides)).build_algo())
        return built[-1]

    yield build_algorithm
    for algorithm in built:
        algorithm.stop()


def flat_weights(algorithm):
    return np.concatenate([np.ravel(array) for array in algorithm.learner_group.get_weights()["shared"].values()])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_a_gpu_learns_what_the_cpu_learns_and_resumes_from_its_checkpoint(build, tmp_path):
    cpu, gpu = build(), build("resources.gpu=true")
    (device,) = gpu.learner_group.foreach_learner(lambda learner: next(learner.module["shared"].parameters()).device)
    assert device.get().type == "cuda"
    for _ in range(2):
        before = flat_weights(cpu)
        expected, found = (report_of(algorithm).learning for algorithm in (cpu, gpu))
        assert [found[name] for name in MEASURES] == pytest.approx([expected[name] for name in MEASURES], abs=2e-3)
        assert np.linalg.norm(flat_weights(gpu) - flat_weights(cpu)) < 0.02 * np.linalg.norm(flat_weights(cpu) - before)
        cpu.save_checkpoint(tmp_path)
        for algorithm in (cpu, gpu):
            algorithm.load_checkpoint(tmp_path)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a CUDA device")
@pytest.mark.parametrize("learners", [0, 1])
def test_a_gpu_that_is_not_there_is_an_error(build, learners):
    with pytest.raises(InputError, match=r"resources\.gpu: torch .* finds no CUDA device"):
        build("resources.gpu=true", f"resources.learners={learners}")


def test_the_lag_is_read_from_the_weights_that_sampled(build, monkeypatch):
    algorithm = build("domain=toy_domains:RELAY", "curriculum.stages=relay/small")
    first = {name: np.array(array) for name, array in algorithm.learner_group.get_weights()["shared"].items()}
    assert [report_of(algorithm).learning["policy_lag"] for _ in range(3)] == [0, 0, 0]

    def sample_with_the_first_weights(runner, request, sample=ArrayRunner.sample):
        return sample(runner, request=request._replace(restarts=99, module_state={"shared": first}))

    monkeypatch.setattr(ArrayRunner, "sample", sample_with_the_first_weights)
    learning = report_of(algorithm).learning
    assert (learning["policy_lag"], learning["decision_age"]) == (3, 3)


def test_a_decision_ages_while_it_waits_for_its_outcome(build):
    runner = build("domain=toy_domains:RELAY", "curriculum.stages=relay/small").env_runner
    fragments = []
    for version in (2, 7):
        state = runner.module.get_state()
        state["shared"]["batches_seen"] = np.array(version)
        fragments.append(runner.sample(request=Request(version, 1, np.ones(1), state)))
    # Each fragment is one step, so the first choices of 8 scenes of 3 agents close in the second.
    assert [(fragment.version, fragment.ages) for fragment in fragments] == [(2, 0), (7, 8 * 3 * 5)]
