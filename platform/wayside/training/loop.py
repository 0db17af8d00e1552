"""From a checked experiment to a run folder."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from wayside.config import Experiment
from wayside.launcher import ray_session
from wayside.storage.checkpoints import POLICY
from wayside.storage.claim import claimed
from wayside.storage.paths import StoragePath
from wayside.storage.run_description import RUN_FILE
from wayside.storage.run_folder import RunFolder
from wayside.training.interrupts import Interrupts, catching_interrupts
from wayside.training.interval import compile_simulator, learn_until_checkpoint
from wayside.training.progress import Progress
from wayside.training.run import Run
from wayside.training.validation import RunValidator
from wayside_envs.errors import InputError, RunError

if TYPE_CHECKING:
    from wayside.learning.algorithm import PPO


def train(
    experiment: Experiment,
    out: str | Path | None = None,
    started: float | None = None,
    resume: bool = False,
    progress: Progress | None = None,
) -> Run:
    """`stop.minutes` count from `started`, a `time.monotonic()`, or from now. Prints nothing without `progress`."""
    started, progress = time.monotonic() if started is None else started, progress or Progress()
    with catching_interrupts() as interrupts, open_run(experiment, out, resume, progress) as (folder, place):
        validator = RunValidator(folder)
        if folder.is_spent():
            progress.note(f"The run in {place} has spent its budget. To train on, raise `stop`.")
        else:
            progress.note(_opening_line(folder, resume))
            progress.status("Starting")
            compile_simulator(experiment)
            with _running_algorithm(folder.experiment, interrupts) as algorithm:
                restore(algorithm, folder, started)
                for validation in learn(algorithm, validator, progress, interrupts):
                    if validation:
                        validator.advance_baselines()
        progress.status("Comparing with the baselines")
        results = validator.finish()
        assert folder.latest is not None and folder.best is not None
        return Run(
            folder=_as_given(place),
            decisions=folder.latest,
            best_decisions=folder.best,
            policy=folder.policy(POLICY),
            policy_folder=_as_given(place / POLICY),
            metrics=folder.curves(),
            results=results,
        )


@contextmanager
def open_run(
    experiment: Experiment, out: str | Path | None, resume: bool = False, progress: Progress | None = None
) -> Iterator[tuple[RunFolder, StoragePath]]:
    """Hold the folder of a new run, or of one to resume. Yields it and the place where it is kept."""
    progress = progress or Progress()
    folder: RunFolder | None = None
    try:
        with claimed(out, experiment.name, resume, "run", RUN_FILE, progress.warn) as claim:
            folder = RunFolder(claim.folder, experiment, claim.commit)
            for warning in folder.warnings:
                progress.warn(warning)
            try:
                yield folder, claim.place
            finally:
                with suppress(InputError, RunError):
                    folder.take_back_if_unused()
    except BaseException as error:
        if folder is None or folder.latest is None:
            raise
        checkpoint = claim.place / "checkpoints" / folder.checkpoints.place(folder.latest).name
        advice = f"The last good checkpoint is {checkpoint}; --resume goes on from it"
        if isinstance(error, InputError | RunError):
            raise (InputError if isinstance(error, InputError) else RunError)(f"{error}. {advice}") from error
        progress.note(f"Stopped. {advice}")
        raise


def restore(algorithm: "PPO", folder: RunFolder, started: float) -> None:
    """Put a new algorithm into the state of the folder's latest checkpoint, if it has one."""
    algorithm.started = started + algorithm.queued_seconds
    folder.begin(untrained=algorithm.export())
    if folder.latest is not None:
        algorithm.load_checkpoint(str(folder.checkpoints.path(folder.latest)))


def learn(
    algorithm: "PPO", validator: RunValidator, progress: Progress, interrupts: Interrupts
) -> Iterator[dict[str, float]]:
    """Train until a budget is spent. Yields whenever all is stored: no tags after a checkpoint, then any validation's.

    Each validation follows a checkpoint, so a fault during one loses no training.
    """

    def is_checkpoint_wanted() -> bool:
        return interrupts.received is not None or validator.is_due(algorithm.decisions)

    folder, curriculum = validator.folder, algorithm.curriculum
    stage, done = curriculum.stage, False
    algorithm.is_interrupted = lambda: interrupts.received is not None
    while not done:
        if folder.latest is not None and validator.is_due(folder.latest):
            validation = validator.validate(folder.latest)
            progress.remember(validation)
            yield validation
        with interrupts.held():
            for scalars in learn_until_checkpoint(algorithm, is_checkpoint_wanted):
                decisions, share = algorithm.decisions, max(algorithm.budget_shares())
                if curriculum.stage != stage:
                    progress.note(f"Stage {curriculum.stage_name} begins after {decisions:,} decisions")
                folder.log(scalars, decisions)
                progress.update(scalars, share, algorithm.seconds, decisions, curriculum.stage_name)
                stage, done = curriculum.stage, share == 1
            folder.add_checkpoint(algorithm.decisions, algorithm.save_checkpoint)
        yield {}


@contextmanager
def _running_algorithm(experiment: Experiment, interrupts: Interrupts) -> Iterator["PPO"]:
    with ray_session(experiment.config.resources.runner_count):
        interrupts.listen()
        # Ray is imported only now that the launcher has set it up.
        from wayside.learning.algorithm import algorithm_config

        algorithm = algorithm_config(experiment).build_algo()
        try:
            yield algorithm
        finally:
            algorithm.stop()


def _opening_line(folder: RunFolder, resume: bool) -> str:
    if folder.latest is not None:
        return f"Resuming {folder.experiment.name} in {folder.place} after {folder.latest:,} decisions"
    remark = " from the beginning, since it has no checkpoint" if resume else ""
    return f"Training {folder.experiment.name} in {folder.place}{remark}"


def _as_given(place: StoragePath) -> Path | str:
    return Path(place.label) if place.local else place.label
