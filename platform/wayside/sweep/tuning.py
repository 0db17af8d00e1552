"""Running a sweep's unfinished trials on Ray Tune.

A resume is a new Tune experiment over the sweep's folder, since Tune's own restore would unpickle.
"""

import logging
import time
from collections import Counter
from contextlib import ExitStack
from itertools import chain
from typing import Any

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search import Searcher

from wayside.launcher import environment
from wayside.storage.paths import staging
from wayside.sweep import population, search
from wayside.sweep.folder import SweepFolder
from wayside.sweep.trial import ROUND, SCORE, START, Start, TrialRunner
from wayside.sweep.trial_folder import TrialFolder
from wayside_envs.errors import InputError, RunError

RESTARTS = 3
"""How often a trial may lose its process or its node. Tune's own retries leave out a trial that is still starting."""
IDLE_SECONDS = 600
TUNE_SETTINGS = {
    "RAY_AIR_NEW_OUTPUT": "0",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "inf",
}


def run_trials(folder: SweepFolder, slots: int) -> None:
    """`slots` is the most trials at a time."""
    config, queue, logger = folder.sweep.config, _Queue(folder), logging.getLogger("ray.tune")
    halving = _Halving(ROUND, SCORE, "max", max_t=config.rounds, reduction_factor=2, stop_last_trials=False)
    tuning = tune.TuneConfig(
        search_alg=queue,
        scheduler=halving if config.scheduler == "asha" else None,
        num_samples=-1,
        max_concurrent_trials=slots,
        reuse_actors=True,
        trial_dirname_creator=lambda trial: trial.trial_id,
    )
    with environment(TUNE_SETTINGS | {"TUNE_MAX_PENDING_TRIALS_PG": str(slots)}), ExitStack() as stack:
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)
        running = tune.RunConfig(
            storage_path=str(stack.enter_context(staging())),
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            callbacks=[_Recorder(queue)],
            verbose=0,
        )
        try:
            tune.Tuner(TrialRunner, tune_config=tuning, run_config=running).fit()
        except tune.TuneError as error:
            # Tune wraps what a callback raises, such as the news of a full disk.
            raise (error.__context__ if isinstance(error.__context__, InputError | RunError) else error) from None


class _Halving(ASHAScheduler):
    """Also knows the scores that a trial had before a resume."""

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        super().on_trial_add(tune_controller, trial)
        for number, ended in enumerate(trial.config[START].state.rounds, start=1):
            self.on_trial_result(tune_controller, trial, {ROUND: number, SCORE: ended.score})


class _Queue(Searcher):
    """Asked only when there is room for a trial, so that Optuna has seen as many results as it can."""

    def __init__(self, folder: SweepFolder) -> None:
        super().__init__()
        self.folder = folder
        self.live: dict[str, TrialFolder] = {}
        """By Tune's id."""
        self._is_pbt = folder.sweep.config.scheduler == "pbt"
        self.turns = population.turns(folder, self.live) if self._is_pbt else search.turns(folder)

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its searcher, for a restore that we never ask for."""
        return {}

    def suggest(self, trial_id: str) -> Any:
        folder, total = self.folder, self.folder.sweep.config.rounds
        while trial := next(self.turns, None):
            try:
                experiment = folder.experiment(trial)
            except InputError as error:
                trial.fail(str(error), f"{error}\n")
                continue
            files = trial.begin(experiment, folder.inputs(experiment)) if trial.state.status == "unfinished" else {}
            folder.commit()
            self.live[trial_id], until = trial, len(trial.state.rounds) + 1 if self._is_pbt else total
            return {START: Start(experiment, trial.state, folder.stored["first_seed"], total, until, files)}
        return None if self.live else Searcher.FINISHED

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        """Results are in the folder."""


class _Recorder(tune.Callback):
    """Stores what trials send, and starts lost ones again."""

    def __init__(self, queue: _Queue) -> None:
        self._queue, self._losses, self._last_busy = queue, Counter[str](), time.monotonic()

    def on_trial_result(self, iteration: int, trials: list[Trial], trial: Trial, result: dict, **info: Any) -> None:
        own, start = self._queue.live[trial.trial_id], trial.config[START]
        if "error" in result:
            own.fail(*result["error"])
        if "news" not in result:
            return
        # Taken out of the result, of which Tune keeps copies.
        own.state, changed, gone = result["news"].pop()
        if (reached := len(own.state.rounds)) == start.total_rounds:
            own.state.status = "finished"
        elif result["done"] and reached < start.until:
            own.state.status = "stopped"
        own.store(changed, gone)
        self._queue.folder.commit()
        if ROUND in result:
            ending = ", stopped" if own.state.status == "stopped" else ""
            own.tell(f"round {reached} of {start.total_rounds}: {result[SCORE]:.4f}{ending}")

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        own = self._queue.live[trial.trial_id]
        self._losses[own.name] += 1
        if self._losses[own.name] <= RESTARTS:
            own.tell("lost its process, and goes on from its checkpoint")
            self._queue.turns = chain([own], self._queue.turns)
        elif own.state.status == "unfinished":
            own.fail(f"its process was lost {RESTARTS + 1} times", f"{trial.get_error()}\n")
        self.on_trial_complete(iteration, trials, trial)

    def on_trial_complete(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        del self._queue.live[trial.trial_id]
        # Tune keeps every trial's config to the end.
        vars(trial.config[START]).clear()

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        if any(trial.status == Trial.RUNNING for trial in trials):
            self._last_busy = time.monotonic()
        elif time.monotonic() - self._last_busy > IDLE_SECONDS:
            raise RunError(f"the Ray cluster has had no room for a trial in {IDLE_SECONDS} seconds")
