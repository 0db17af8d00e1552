"""Running a sweep's unfinished trials on Ray Tune.

A resume is a new Tune experiment over the sweep's folder: Tune's own restore unpickles, and starts afresh on failure.
"""

import logging
import os
import tempfile
import time
from collections import deque
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import TrialScheduler
from ray.tune.search import SearchAlgorithm

from wayside.cli.progress import Display
from wayside.cluster.resources import bundles
from wayside.sweep.checks import checked_experiment
from wayside.sweep.folder import SweepFolder
from wayside.sweep.parcel import ERROR, HANDOVER, PARCELS, Handover
from wayside.sweep.schedulers import Population, halving
from wayside.sweep.search import propose
from wayside.sweep.space import point_text
from wayside.sweep.trial import TrialRunner
from wayside.sweep.trial_folder import Copying, Status, TrialFolder
from wayside_envs.errors import InputError

RESTARTS = 3
"""How often a trial may lose its process or its node."""
IDLE_SECONDS = 600
TUNE_SETTINGS = {
    "RAY_AIR_NEW_OUTPUT": "0",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "inf",
}


def run_trials(folder: SweepFolder, slots: int, display: Display) -> None:
    """`slots` is the most trials at a time."""
    os.environ.update(TUNE_SETTINGS, TUNE_MAX_PENDING_TRIALS_PG=str(slots))
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    recorder = _Recorder(folder, display)
    queue = _Queue(folder, slots, recorder)
    scheduler: TrialScheduler | None = None
    if folder.sweep.config.scheduler == "asha":
        scheduler = halving(folder)
    elif folder.sweep.config.scheduler == "pbt":
        scheduler = Population(folder, slots, recorder.receive)
    with tempfile.TemporaryDirectory(prefix="wayside-") as unused:
        try:
            tune.run(
                TrialRunner,
                search_alg=queue,
                scheduler=scheduler,
                callbacks=[recorder],
                storage_path=unused,
                reuse_actors=True,
                raise_on_failed_trial=False,
                verbose=0,
            )
        except tune.TuneError as error:
            # Tune wraps what a callback raises, such as the news of a full disk.
            raise (error.__context__ if isinstance(error.__context__, InputError) else error) from None


class _Recorder(tune.Callback):
    """Stores what trials send, and tells the user."""

    def __init__(self, folder: SweepFolder, display: Display) -> None:
        self._folder, self._display = folder, display
        self.live: dict[str, TrialFolder] = {}
        self._last_busy = time.monotonic()

    def receive(self, trial: Trial, result: dict[str, Any]) -> None:
        """Takes the parcel out of the result, of which Tune keeps copies."""
        if not result.get(PARCELS):
            return
        parcel, record, handover = result[PARCELS].pop(), self.live[trial.trial_id], trial.config[HANDOVER]
        if handover.trial != record.name:
            copying = Copying(after_round=handover.rounds, trial=handover.trial, values=handover.point)
            record.adopt(copying, handover.experiment)
            self.tell(record, f"went on from trial {handover.trial}")
        status: Status = "stopped" if result["done"] else "unfinished"
        record.store(parcel, "finished" if parcel.rounds == handover.total_rounds else status)
        self._folder.commit()
        handover.trial, handover.checkpoint, handover.rounds = record.name, parcel.checkpoint, parcel.rounds
        if parcel.score is not None:
            handover.score = parcel.score
            ending = ", stopped" if record.progress.status == "stopped" else ""
            self.tell(record, f"round {parcel.rounds} of {handover.total_rounds}: {parcel.score:.4f}{ending}")

    def fail(self, record: TrialFolder, cause: str, details: str) -> None:
        record.fail(cause, details)
        self.tell(record, f"failed: {cause}")

    def tell(self, record: TrialFolder, news: str) -> None:
        self._display.note(f"Trial {record.name} {news}  ({point_text(record.progress.values, record.progress.seed)})")

    def on_trial_result(self, iteration: int, trials: list[Trial], trial: Trial, result: dict, **info: Any) -> None:
        if ERROR in result:
            self.fail(self.live[trial.trial_id], *result[ERROR])
        self.receive(trial, result)

    def on_trial_recover(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self.tell(self.live[trial.trial_id], "lost its process, and goes on from its checkpoint")

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        assert trial.error_file is not None
        details = Path(trial.error_file).read_text(errors="replace")
        self.fail(self.live[trial.trial_id], f"its process was lost {RESTARTS + 1} times", details)
        self.on_trial_complete(iteration, trials, trial)

    def on_trial_complete(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        del self.live[trial.trial_id]
        # Tune keeps every trial's config to the end, and then pickles it.
        trial.config.clear()

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        if any(trial.status == Trial.RUNNING for trial in trials):
            self._last_busy = time.monotonic()
        elif time.monotonic() - self._last_busy > IDLE_SECONDS:
            raise InputError(f"the Ray cluster has had no room for a trial in {IDLE_SECONDS} seconds")


class _Queue(SearchAlgorithm):
    """Makes a trial only when there is room for it, so that Optuna has seen as many results as it can."""

    def __init__(self, folder: SweepFolder, slots: int, recorder: _Recorder) -> None:
        self._folder, self._slots, self._recorder = folder, slots, recorder
        self._config = folder.sweep.config
        self._waiting = deque(trial for trial in folder.trials if trial.progress.status == "unfinished")
        self._to_propose = self._config.samples - len(folder.groups) if self._config.search == "optuna" else 0

    def add_configurations(self, experiments: Any) -> None:
        self._specification = experiments[0].spec

    def is_finished(self) -> bool:
        """Not before the last trial has ended, since Tune would stop reusing processes."""
        return not (self._waiting or self._to_propose or self._recorder.live)

    def next_trial(self) -> Trial | None:
        while self._config.scheduler == "pbt" or len(self._recorder.live) < self._slots:
            if not self._waiting and self._to_propose:
                point = propose(self._config, self._folder.groups)
                self._to_propose = self._to_propose - 1 if point else 0
                self._waiting.extend(self._folder.add_setting(point).trials if point else [])
            if not self._waiting:
                break
            if trial := self._begin(self._waiting.popleft()):
                return trial
        return None

    def _begin(self, record: TrialFolder) -> Trial | None:
        folder, progress = self._folder, record.progress
        folder.commit()
        try:
            experiment = checked_experiment(folder.sweep, folder.first, progress.values, progress.seed)
        except InputError as error:
            self._recorder.fail(record, str(error), f"{error}\n")
            return None
        handover = Handover(
            point=progress.values,
            experiment=experiment,
            total_rounds=self._config.rounds,
            trial=record.name,
            checkpoint=record.begin(experiment),
            rounds=len(progress.rounds),
            score=record.score,
        )
        self._recorder.live[record.name] = record
        trial = Trial(
            self._specification["run"],
            config={HANDOVER: handover},
            trial_id=record.name,
            storage=self._specification["storage"],
            placement_group_factory=tune.PlacementGroupFactory(bundles(experiment.config.resources)),
            max_failures=RESTARTS,
        )
        # A population is made at once, and its scheduler lets it take turns.
        if self._config.scheduler == "pbt":
            trial.set_status(Trial.PAUSED)
        return trial
