"""What training does to a run's folder, with made-up checkpoints and without Ray."""

from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from curves import assert_unbroken, checkpoints, curves
from wayside.policy import NetworkPolicy
from wayside.storage.checkpoint_state import write_state
from wayside.training import loop
from wayside.training.validation import RunValidator
from wayside_envs.errors import InputError

BEST = 2000


@contextmanager
def open_run(*arguments, **keywords):
    with loop.open_run(*arguments, **keywords) as (folder, _):
        yield folder


def linear_policy(toy, weight):
    return NetworkPolicy(toy.domain, toy.options, {"shared": [(weight, np.zeros(len(weight)))]})


def policy(toy, step):
    """At `BEST` it follows the signs. At any other step it avoids them."""
    return linear_policy(toy, np.eye(4) * (1 if step == BEST else -1))


def add_checkpoint(run, step, network):
    def write(folder):
        write_state(Path(folder), {"decisions": step, "seconds": 0, "env_steps": 0})
        network.save(Path(folder) / "policy")

    for point in (step - 500, step):
        run.log({"curriculum/stage": 1}, point)
    run.add_checkpoint(step, write)


def go_on(run, until=5000, validator=None):
    """With a checkpoint and a validation for each 1,000 decisions."""
    validator = validator or RunValidator(run)
    run.begin(policy(run.experiment, 0))
    if run.latest and run.latest not in run.validations.scores:
        validator.validate(run.latest)
    for step in range((run.latest or 0) + 1000, until + 1, 1000):
        add_checkpoint(run, step, policy(run.experiment, step))
        validator.validate(step)
        validator.advance_baselines()
    return validator


def assert_complete(run, toy):
    assert checkpoints(run) == [BEST, 4000, 5000]
    assert not (run / "damaged").exists()
    assert len({(run / f / "policy/policy.safetensors").read_bytes() for f in (".", f"checkpoints/{BEST:012}")}) == 1
    assert NetworkPolicy.load(run / "policy", toy.domain, toy.options).acting == "likeliest"
    steps = {tag: [step for step, _ in points] for tag, points in curves(run).items()}
    assert steps["curriculum/stage"] == [*range(500, 5001, 500)]
    assert steps["validation/score"] == steps["validation/lead"] == [*range(1000, 5001, 1000)]
    assert_unbroken(run)


def refused(toy, run, message, resume=True):
    before = {file: file.read_bytes() for file in run.rglob("*") if file.is_file()}
    with pytest.raises(InputError, match=message), open_run(toy, run, resume):
        pass
    assert {file: file.read_bytes() for file in run.rglob("*") if file.is_file()} == before
