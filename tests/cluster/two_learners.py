"""Run by a test on the head of the sealed cluster."""

import subprocess
import sys
import tempfile

import numpy as np
import pytest

from cluster.hosts import wire
from iterations import report_of, train_until
from wayside import launcher
from wayside.config import load_experiment
from wayside.evaluate import evaluate, summarize
from wayside_envs.errors import InputError, RunError


def flat(modules):
    return np.concatenate([np.ravel(array) for state in modules.values() for array in state.values()])


def of_each_learner(algorithm, function):
    return [result.get() for result in algorithm.learner_group.foreach_learner(function)]


def main(config):
    from wayside.learning.algorithm import algorithm_config

    def build(*overrides):
        # A minibatch is a policy's whole batch, so one learner and two see the same rows in each step.
        common = ["resources.runners=0", "policies=per_group", "learning.minibatch_size=1000", "learning.epochs=6"]
        common += ["resources.wait=0", "resources.runner_timeout=20"]
        return algorithm_config(load_experiment(config, [*common, *overrides])).build_algo()

    with pytest.raises(InputError, match="the runners and learners need 3 CPUs, and the Ray cluster has 2"):
        build("resources.runners=1", "resources.learners=2")
    with pytest.raises(InputError, match="the learners need 1 GPU, and the Ray cluster has 0"):
        build("resources.learners=1", "resources.gpu=true")

    alone, pair = build(), build("resources.learners=2", "resources.wait=60")
    untrained = flat(alone.learner_group.get_weights())
    alone.train()
    pair.train()
    expected, found = (flat(algorithm.learner_group.get_weights()) - untrained for algorithm in (alone, pair))
    assert np.linalg.norm(found - expected) < 0.02 * np.linalg.norm(expected)

    with tempfile.TemporaryDirectory() as folder:
        pair.save_checkpoint(folder)
        pair.train()
        pair.load_checkpoint(folder)
    while not pair.train()["done"]:
        pass
    first, second = of_each_learner(pair, lambda learner: learner.module.get_state())
    np.testing.assert_array_equal(flat(first), flat(second))
    toy = pair.experiment
    assert summarize(evaluate(toy.domain, toy.options, pair.export().factory, toy.validation, range(20)))["score"] == 1

    with pytest.raises(RunError, match="the runners need 1 CPU, and other work leaves 0"):
        build("resources.runners=1")

    # The first learner's host goes silent, and closes no connection.
    port = wire(pair.learner_group.pool.members[0].location.address[0].rpartition(".")[2])
    before = flat(pair.get_weights())
    subprocess.run(["ip", "link", "set", port, "nomaster"], check=True)
    assert report_of(pair).decisions == 0
    np.testing.assert_array_equal(flat(pair.get_weights()), before)
    assert report_of(pair).learning["learners"] == 1
    subprocess.run(["ip", "link", "set", port, "master", "hub"], check=True)
    train_until(pair, lambda report: report.learning.get("learners") == 2)
    first, second = of_each_learner(pair, lambda learner: learner.module.get_state())
    np.testing.assert_array_equal(flat(first), flat(second))
    assert not np.array_equal(flat(first), before)
    pair.stop()


if __name__ == "__main__":
    with launcher.ray_session(0):
        main(sys.argv[1])
