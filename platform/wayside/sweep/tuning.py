"""Running a sweep's unfinished trials on Ray Tune.

A resume is a new Tune experiment over the sweep's folder, since Tune's own restore would unpickle.
"""

import logging
import os
import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search import Searcher

from wayside.storage.paths import staging
from wayside.sweep.folder import SweepFolder
from wayside.sweep.population import replace_worst
from wayside.sweep.search import propose
from wayside.sweep.space import point_text
from wayside.sweep.trial import ROUND, SCORE, START, Start, TrialRunner
from wayside.sweep.trial_folder import Round, TrialFolder, read_files
from wayside.training.progress import Progress
from wayside_envs.errors import InputError, RunError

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


def run_trials(folder: SweepFolder, slots: int, progress: Progress) -> None:
    """`slots` is the most trials at a time."""
    config, queue = folder.sweep.config, _Queue(folder, progress)
    halving = _Halving(ROUND, SCORE, "max", max_t=config.rounds, reduction_factor=2, stop_last_trials=False)
    search = tune.TuneConfig(
        search_alg=queue,
        scheduler=halving if config.scheduler == "asha" else None,
        num_samples=-1,
        max_concurrent_trials=slots,
        reuse_actors=True,
        trial_dirname_creator=lambda trial: trial.trial_id,
    )
    with staging() as unused, _quiet_tune(slots):
        running = tune.RunConfig(
            storage_path=str(unused),
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            callbacks=[_Recorder(queue)],
            verbose=0,
        )
        try:
            tune.Tuner(TrialRunner, tune_config=search, run_config=running).fit()
        except tune.TuneError as error:
            # Tune wraps what a callback raises, such as the news of a full disk.
            raise (error.__context__ if isinstance(error.__context__, InputError | RunError) else error) from None


@contextmanager
def _quiet_tune(slots: int) -> Iterator[None]:
    settings, logger = TUNE_SETTINGS | {"TUNE_MAX_PENDING_TRIALS_PG": str(slots)}, logging.getLogger("ray.tune")
    before, level = {name: os.environ[name] for name in settings if name in os.environ}, logger.level
    os.environ.update(settings)
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)
        for name in settings:
            del os.environ[name]
        os.environ.update(before)


class _Halving(ASHAScheduler):
    """Also knows the scores that a trial had before a resume."""

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        super().on_trial_add(tune_controller, trial)
        for number, score in enumerate(trial.config[START].scores, start=1):
            self.on_trial_result(tune_controller, trial, {ROUND: number, SCORE: score})


class _Queue(Searcher):
    """Asked only when there is room for a trial, so that Optuna has seen as many results as it can."""

    def __init__(self, folder: SweepFolder, progress: Progress) -> None:
        super().__init__()
        self.folder, self._progress, self._config = folder, progress, folder.sweep.config
        self.live: dict[str, tuple[TrialFolder, Start]] = {}
        """By Tune's id."""
        # Under ASHA, trials that have ended come first: they bring their scores, and end at once.
        ended = [trial for trial in folder.trials if trial.state.status != "unfinished"]
        self.waiting = deque(ended if self._config.scheduler == "asha" else [])
        self._is_searching = self._config.search == "optuna"

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its searcher, for a restore that we never ask for."""
        return {}

    def suggest(self, trial_id: str) -> Any:
        while self.waiting or self._refill():
            trial = self.waiting.popleft()
            if start := self._begin(trial):
                self.live[trial_id] = trial, start
                return {START: start}
        return None if self.live else Searcher.FINISHED

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        """Results are in the folder."""

    def tell(self, trial: TrialFolder, news: str) -> None:
        self._progress.note(f"Trial {trial.name} {news}  ({point_text(trial.state.values, trial.state.seed)})")

    def fail(self, trial: TrialFolder, cause: str, details: str) -> None:
        trial.fail(cause, details)
        self.tell(trial, f"failed: {cause}")

    def _refill(self) -> bool:
        folder, config, running = self.folder, self._config, {trial for trial, _ in self.live.values()}
        due = [trial for trial in folder.trials if trial.state.status == "unfinished" and trial not in running]
        if config.scheduler == "pbt":
            if running or not due:
                return False
            for trial in replace_worst(folder, due):
                self.tell(trial, f"goes on from trial {trial.state.copied[-1].trial}")
            least = min(len(trial.state.rounds) for trial in due)
            due = [trial for trial in due if len(trial.state.rounds) == least]
        elif not due and self._is_searching and len(folder.groups) < config.samples:
            point = propose(config, folder.groups)
            self._is_searching, due = bool(point), [*folder.add_setting(point).trials] if point else []
        self.waiting += due
        return bool(due)

    def _begin(self, trial: TrialFolder) -> Start | None:
        folder, total, scores = self.folder, self._config.rounds, [ended.score for ended in trial.state.rounds]
        try:
            experiment = folder.experiment(trial)
        except InputError as error:
            self.fail(trial, str(error), f"{error}\n")
            return None
        if trial.state.status != "unfinished":
            return Start(experiment, {}, folder.first_seed, scores, len(scores), total)
        trial.describe(experiment, folder.inputs(experiment))
        folder.commit()
        until = len(scores) + 1 if self._config.scheduler == "pbt" else total
        return Start(experiment, read_files(trial.place.local), folder.first_seed, scores, until, total)


class _Recorder(tune.Callback):
    """Stores what trials send, and tells the user."""

    def __init__(self, queue: _Queue) -> None:
        self._queue, self._losses, self._last_busy = queue, Counter[str](), time.monotonic()

    def on_trial_result(self, iteration: int, trials: list[Trial], trial: Trial, result: dict, **info: Any) -> None:
        own, start = self._queue.live[trial.trial_id]
        if "error" in result:
            self._queue.fail(own, *result["error"])
        if "changes" not in result:
            return
        state, reached = own.state, result[ROUND]
        state.decisions, state.training_seconds = result["decisions"], result["seconds"]
        # One large batch can end several rounds.
        ended = [Round(decisions=state.decisions, score=result[SCORE])] * (reached - len(state.rounds))
        state.rounds = state.rounds + ended
        if reached == start.total_rounds:
            state.status = "finished"
        elif result["done"] and reached < start.until:
            state.status = "stopped"
        # Taken out of the result, of which Tune keeps copies.
        own.store(*result["changes"].pop())
        self._queue.folder.commit()
        if ended:
            ending = ", stopped" if state.status == "stopped" else ""
            self._queue.tell(own, f"round {reached} of {start.total_rounds}: {result[SCORE]:.4f}{ending}")

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        own, _ = self._queue.live[trial.trial_id]
        self._losses[own.name] += 1
        if self._losses[own.name] <= RESTARTS:
            self._queue.tell(own, "lost its process, and goes on from its checkpoint")
            self._queue.waiting.appendleft(own)
        elif own.state.status == "unfinished":
            self._queue.fail(own, f"its process was lost {RESTARTS + 1} times", f"{trial.get_error()}\n")
        self.on_trial_complete(iteration, trials, trial)

    def on_trial_complete(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        # Tune keeps every trial's config to the end.
        vars(self._queue.live.pop(trial.trial_id)[1]).clear()

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        if any(trial.status == Trial.RUNNING for trial in trials):
            self._last_busy = time.monotonic()
        elif time.monotonic() - self._last_busy > IDLE_SECONDS:
            raise RunError(f"the Ray cluster has had no room for a trial in {IDLE_SECONDS} seconds")
