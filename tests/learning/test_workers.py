"""Decentralized training. Where no process has to fail, the workers are threads."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import ray

from iterations import report_of, train_until
from learning.test_networks import KINDS
from wayside.evaluate import evaluate, summarize
from wayside.learning import learner_pool, worker_sampler
from wayside.learning.algorithm import algorithm_config
from wayside.learning.all_reduce import invitations
from wayside.learning.env_runner import Finished, Request
from wayside.learning.learner import BatchFacts, Scheduled
from wayside.learning.remote_learner import RemoteLearner, condensed
from wayside.learning.results import sources_and_scores
from wayside_envs.errors import InputError

CASES = KINDS | {
    "teacher": ["domain=toy_domains:LOCK", "teacher.policy=lock/reader"],
    "groups of episodes": ["domain=toy_domains:WINDFALL", "learning.group_size=4", "learning.baseline=group"],
}


def flat(modules):
    return np.concatenate([np.ravel(array) for state in modules.values() for array in state.values()])


def weights_of(worker):
    return flat(worker.apply(None, lambda learner: learner.module.get_state()))


def in_threads(toy, count):
    config = algorithm_config(toy)
    return [RemoteLearner(config, config.get_multi_rl_module_spec(), index) for index in range(count)]


def learn_together(workers, shards, facts, minibatch_size):
    arguments = {"iteration": 0, "scheduled": Scheduled(1e-3, 0.01, 1, 1), "facts": facts}
    invited = invitations([0] * len(workers), [worker._all_reduce.address for worker in workers], 60)

    def learn(worker, invitation, shard):
        return worker.learn(None, invitation, shard, arguments | {"minibatch_size": minibatch_size})

    with ThreadPoolExecutor(len(workers)) as threads:
        return [*threads.map(learn, workers, invited, shards)]


@pytest.mark.parametrize("case", CASES)
def test_workers_with_unequal_batches_learn_what_one_learner_would_from_all_of_them(experiment, case):
    *workers, alone = in_threads(experiment(*CASES[case], "resources.workers=3", "learning.epochs=3"), 4)
    untrained = weights_of(alone)
    # The third worker has no decisions at all.
    requests = [Request(0, decisions, np.ones(1), {}, 0.5) for decisions in (600, 200)]
    parts = [worker.sample(None, request).facts for worker, request in zip(workers, requests, strict=False)]
    facts = {name: BatchFacts.pooled([part[name] for part in parts]) for name in parts[0]}
    first, second = (worker._own_batches for worker in workers[:2])
    whole = {name: {key: np.concatenate([own[key], second[name][key]]) for key in own} for name, own in first.items()}
    for name, batch in whole.items():
        assert facts[name] == pytest.approx(BatchFacts.of(batch), rel=1e-4, abs=1e-5)

    learn_together(workers, [None] * 3, facts, 10_000)
    learn_together([alone], [whole], facts, 10_000)
    found, expected = weights_of(workers[0]), weights_of(alone)
    assert np.linalg.norm(found - expected) < 0.01 * np.linalg.norm(expected - untrained)
    assert all(np.array_equal(weights_of(worker), found) for worker in workers)


def test_workers_keep_in_step_with_fewer_sequences_than_minibatches(experiment):
    workers = in_threads(experiment(*KINDS["gru"], "resources.workers=2"), 2)
    parts = [
        worker.sample(None, Request(0, size, np.ones(1), {})).facts
        for worker, size in zip(workers, (300, 70), strict=True)
    ]
    untrained = weights_of(workers[0])
    learn_together(workers, [None] * 2, {"shared": BatchFacts.pooled([part["shared"] for part in parts])}, 2)
    assert np.array_equal(*map(weights_of, workers))
    assert np.isfinite(weights_of(workers[0])).all()
    assert not np.array_equal(weights_of(workers[0]), untrained)


def test_condensed_episodes_keep_their_count_their_means_and_their_mixture():
    rng = np.random.default_rng(0)
    episodes = [Finished(n % 2, 3, {"score": n % 2 + rng.random()}, 1.0, 2) for n in range(1000)]
    few = condensed(episodes, 10)
    assert (len(few), few[-10:]) == (12, episodes[-10:])
    sources, scores = sources_and_scores(few)
    for source in (0, 1):
        expected = [episode.metrics["score"] for episode in episodes[source::2]]
        assert ((sources == source).sum(), scores[sources == source].mean()) == (500, pytest.approx(np.mean(expected)))
    assert sources[-200:].mean() == pytest.approx(0.5, abs=0.01)
    assert sources_and_scores(episodes)[1].tolist() == [episode.metrics["score"] for episode in episodes]


def test_a_worker_that_keeps_delaying_the_others_sits_out_for_a_minute(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(worker_sampler, "time", SimpleNamespace(monotonic=lambda: clock.now))
    delays, (quick, uneven, slow) = worker_sampler.Delays(), (learner_pool.Member(n, None) for n in range(3))
    while clock.now < 600:
        delays.compare({quick: 1, uneven: 5 if clock.now % 100 == 0 else 1.9})
        assert not delays.is_resting(uneven)
        clock.now += 2
    resting = []
    for _ in range(16):
        resting.append(delays.is_resting(slow))
        if not resting[-1]:
            delays.compare({quick: 1, slow: 5})
        clock.now += 5
    assert resting == [False] * 3 + [True] * 11 + [False] * 2


def test_workers_are_not_combined_with_learners(experiment):
    with pytest.raises(InputError, match="workers learn for themselves"):
        experiment("resources.workers=2", "resources.learners=1")
    with pytest.raises(InputError, match="needs num_learners above 0 and no runners"):
        algorithm_config(experiment()).learners(decentralized=True).validate()


def traffic(algorithm, monkeypatch, times):
    """The bytes that the driver sends and gets in an iteration whose batch is so many times as large."""
    sizes, request = [], algorithm.sampler._request

    def ask(member, *call, ask=learner_pool.Member.ask):
        sizes.append(len(pickle.dumps([part for part in call if not isinstance(part, ray.ObjectRef)])))
        ask(member, *call)

    def get(call, get=ray.get):
        sizes.append(len(pickle.dumps(answer := get(call))))
        return answer

    with monkeypatch.context() as patch:
        patch.setattr(worker_sampler, "LEAST_LIMIT_SECONDS", 600)
        patch.setattr(algorithm.sampler, "_request", lambda n: request(n)._replace(decisions=500 * times))
        train_until(algorithm, lambda report: report.decisions > 900 * times)
        patch.setattr(learner_pool.Member, "ask", ask)
        patch.setattr(ray, "get", get)
        assert report_of(algorithm).decisions > 900 * times
    algorithm.train()
    return sum(sizes)


def test_workers_learn_meet_each_fault_and_resume_at_another_size(build, tmp_path, monkeypatch, caplog):
    """One test, since each new worker costs an import of RLlib."""
    stages = (
        "[{name: a, scenarios: {agents: 4}, advance: {score: 0.7, window: 50}}, {name: b, scenarios: {agents: 12}}]"
    )
    settings = ["domain=toy_domains:CONTRARY_SIGNS", "policies=per_group", f"curriculum.stages={stages}"]
    algorithm = build(*settings, "resources.workers=2", "resources.runner_timeout=20", "stop.decisions=1e9")
    members, toy = algorithm.learner_group.pool.members, algorithm.experiment

    def until_workers(count):
        return train_until(algorithm, lambda report: report.learning.get("learners") == count)

    def in_worker(index, function):
        return ray.get(members[index].actor.__ray_call__.remote(function))

    def assert_alike():
        states = algorithm.learner_group.foreach_learner(lambda learner: learner.module.get_state())
        assert [flat(state.get()).tobytes() for state in states] == [flat(algorithm.get_weights()).tobytes()] * 2

    until_workers(2)
    reports = train_until(algorithm, lambda _: algorithm.decisions > 30_000)
    assert {report.learning["policy_lag"] for report in reports} == {0}
    assert algorithm.curriculum.stage_name == "b"
    assert (
        summarize(evaluate(toy.domain, toy.options, algorithm.export().factory, toy.validation, range(40)))["score"]
        == 1
    )
    assert_alike()

    with monkeypatch.context() as patch:
        patch.setattr(worker_sampler, "LATE_SECONDS", 600)
        assert traffic(algorithm, monkeypatch, 40) == pytest.approx(traffic(algorithm, monkeypatch, 5), rel=0.01)

    # A slow worker adds what it has in time.
    def brake(worker):
        import time

        simulator = worker._runner.env
        simulator.step = lambda actions, step=simulator.step: time.sleep(0.2) or step(actions)

    in_worker(1, brake)
    train_until(algorithm, lambda report: report.learning.get("learners") == 2 and 400 < report.decisions < 750)
    in_worker(1, lambda worker: delattr(worker._runner.env, "step"))

    # A frozen one is left out, and taken back as it is if it thaws in time.
    monkeypatch.setattr(worker_sampler, "REST_SECONDS", 0)
    frozen = psutil.Process(in_worker(0, lambda _: psutil.Process().pid))
    frozen.suspend()
    until_workers(1)
    frozen.resume()
    until_workers(2)
    assert "replaced" not in caplog.text
    assert_alike()

    # One that freezes for good in the middle of an update costs that update, and is replaced.
    def freeze_in_update(worker):
        def step(*_):
            psutil.Process().suspend()

        worker._learner.get_optimizer("odd").register_step_post_hook(step)

    in_worker(0, freeze_in_update)
    before = flat(algorithm.get_weights())
    assert report_of(algorithm).decisions == 0
    np.testing.assert_array_equal(flat(algorithm.get_weights()), before)
    assert report_of(algorithm).learning["learners"] == 1
    members[0].waited = 600
    algorithm.train()
    assert "Worker 1 has not answered" in caplog.text
    until_workers(2)
    assert_alike()
    # Ray gives a process some seconds to end by itself, and may start the next one sooner.
    train_until(algorithm, lambda _: not frozen.is_running() or frozen.status() == psutil.STATUS_ZOMBIE)

    saved = algorithm.save_to_path(tmp_path / "saved")
    in_worker(1, lambda worker: setattr(worker._runner.env, "step", lambda _: 1 / 0))
    with pytest.raises(ZeroDivisionError, match="In runner 2"):
        train_until(algorithm, lambda _: False)

    for resources in (["resources.workers=1"], []):
        other = build(*settings, *resources)
        other.restore_from_path(saved)
        assert (other.curriculum.stage_name, other.decisions > 30_000) == ("b", True)
        assert other.train()["score"] > 0.9
