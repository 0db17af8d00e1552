"""`wayside train`: from a checked experiment to a run folder."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from wayside.cli.progress import Display, open_display
from wayside.config import Experiment
from wayside.evaluate import print_comparison
from wayside.launcher import ray_session
from wayside.storage.paths import StoragePath
from wayside.storage.run_folder import RunFolder, open_run
from wayside.training.interrupts import Interrupts, catching_interrupts
from wayside.training.interval import compile_simulator, learn_until_checkpoint
from wayside_envs.errors import InputError

if TYPE_CHECKING:
    from wayside.learning.algorithm import PPO


def train(
    experiment: Experiment, out: str | Path | None = None, started: float | None = None, resume: bool = False
) -> StoragePath:
    """Train, and return the run's folder. `stop.minutes` count from `started`, a `time.monotonic()`, or from now."""
    started = time.monotonic() if started is None else started
    with (
        catching_interrupts() as interrupts,
        open_run(experiment, out, resume) as run,
        open_display() as display,
        _naming_last_checkpoint(run, display),
    ):
        for warning in run.warnings:
            display.note(warning)
        if run.is_spent():
            display.note(f"The run in {run.place} has spent its budget. To train on, raise `stop`.")
        else:
            display.note(_opening_line(run, resume))
            display.status("Starting")
            compile_simulator(experiment)
            with _running_algorithm(run, interrupts, started) as algorithm:
                _learn(algorithm, run, display, interrupts)
        display.status("Comparing with the baselines")
        results = run.finish()
    print(f"Learned from {run.latest:,} decisions. The best policy, from {run.best:,}, is in {run.place / 'policy'}")
    print("On the validation scenarios:")
    print_comparison(results)
    return run.place


def _opening_line(run: RunFolder, resume: bool) -> str:
    if run.latest is not None:
        return f"Resuming {run.experiment.name} in {run.place} after {run.latest:,} decisions"
    remark = " from the beginning, since it has no checkpoint" if resume else ""
    return f"Training {run.experiment.name} in {run.place}{remark}"


@contextmanager
def _naming_last_checkpoint(run: RunFolder, display: Display) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        if run.latest is None:
            raise
        advice = f"The last good checkpoint is {run.checkpoints.place(run.latest)}; --resume goes on from it"
        if isinstance(error, InputError):
            raise InputError(f"{error}. {advice}") from error
        display.note(f"Stopped. {advice}")
        raise


@contextmanager
def _running_algorithm(run: RunFolder, interrupts: Interrupts, started: float) -> Iterator["PPO"]:
    """In the state of the run's latest checkpoint, if it has one."""
    experiment = run.experiment
    with ray_session(experiment.config.resources.runners):
        interrupts.listen()
        # Ray is imported only now that the launcher has set it up.
        from wayside.learning.algorithm import algorithm_config

        algorithm = algorithm_config(experiment).build_algo()
        try:
            algorithm.started = started
            run.begin(untrained=algorithm.export())
            if run.latest is not None:
                with run.checkpoints.fetched(run.latest) as folder:
                    algorithm.load_checkpoint(str(folder))
            yield algorithm
        finally:
            algorithm.stop()


def _learn(algorithm: "PPO", run: RunFolder, display: Display, interrupts: Interrupts) -> None:
    """Each validation follows a checkpoint, so a fault during one loses no training."""

    def is_checkpoint_wanted() -> bool:
        return interrupts.received is not None or run.validator.is_due(algorithm.decisions)

    curriculum, stage, done = algorithm.curriculum, algorithm.curriculum.stage, False
    while not done:
        if run.latest is not None and run.validator.is_due(run.latest):
            display.remember(run.validate(run.latest))
            run.advance_baselines()
        with interrupts.held():
            for scalars in learn_until_checkpoint(algorithm, is_checkpoint_wanted):
                decisions, share = algorithm.decisions, max(algorithm.budget_shares())
                if curriculum.stage != stage:
                    display.note(f"Stage {curriculum.stage_name} begins after {decisions:,} decisions")
                run.log(scalars, decisions)
                display.update(scalars, share, algorithm.seconds, decisions, curriculum.stage_name)
                stage, done = curriculum.stage, share == 1
            run.add_checkpoint(algorithm.decisions, algorithm.save_checkpoint)
