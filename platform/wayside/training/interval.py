"""The training between two checkpoints, in a run and in a sweep's trial."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from wayside.config import Experiment
from wayside.learning.metrics import Report, scalars
from wayside_envs.contract import random_policy

if TYPE_CHECKING:
    from wayside.learning.algorithm import PPO

LOG_SECONDS = 2
CHECKPOINT_SECONDS = 30


def compile_simulator(experiment: Experiment) -> None:
    """Done before Ray starts, it can be announced, and all runners on this machine find the result on disk."""
    scenario = experiment.stages[0][0].draw(0)
    simulator = experiment.domain.simulator(1, lambda _: scenario, experiment.options)
    simulator.step(random_policy(simulator, 0)(simulator.reset()))


def learn_until_checkpoint(algorithm: "PPO", is_wanted: Callable[[], bool]) -> Iterator[dict[str, float]]:
    """Train until a budget is spent, the clock calls for a checkpoint, or one `is_wanted`.

    Yields the tags of a point on the curves now and then, when a stage begins, and at the end.
    """
    curriculum = algorithm.curriculum
    reports: list[Report] = []
    began = logged = algorithm.seconds
    is_due = False
    while not is_due:
        stage, before = curriculum.stage, algorithm.seconds
        result = algorithm.train()
        reports.append(algorithm.report)
        now = algorithm.seconds
        would_be_late = now + (now - before) - began >= CHECKPOINT_SECONDS
        is_due = result["done"] or would_be_late or is_wanted()
        if is_due or algorithm.iteration == 1 or curriculum.stage != stage or now - logged >= LOG_SECONDS:
            yield {**scalars(reports, now - logged), "curriculum/stage": curriculum.stage + 1}
            reports, logged = [], now
