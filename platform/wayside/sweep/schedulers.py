"""Tune's schedulers, acting on the validation score at the end of each round."""

from collections.abc import Callable
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, cast

import numpy as np
from ray.tune.experiment import Trial
from ray.tune.schedulers import ASHAScheduler, PopulationBasedTraining

from wayside.sweep.checks import checked_experiment
from wayside.sweep.folder import SweepFolder
from wayside.sweep.parcel import HANDOVER, PARCELS, ROUND, SCORE, Handover
from wayside_envs.errors import InputError

MUTATION_ATTEMPTS = 10


def halving(folder: SweepFolder) -> ASHAScheduler:
    """ASHA that knows the scores from before a resume. Tune's own restore would forget them."""
    scheduler = ASHAScheduler(
        ROUND, SCORE, "max", max_t=folder.sweep.config.rounds, reduction_factor=2, stop_last_trials=False
    )
    no_controller = cast(Any, None)
    for trial in folder.trials:
        earlier = cast(Trial, SimpleNamespace(trial_id=trial.name))
        scheduler.on_trial_add(no_controller, earlier)
        for number, ended in enumerate(trial.progress.rounds, start=1):
            scheduler.on_trial_result(no_controller, earlier, {ROUND: number, SCORE: ended.score})
    return scheduler


class Population(PopulationBasedTraining):
    """All trials end a round before any is replaced, so they are compared at the same budget."""

    def __init__(self, folder: SweepFolder, slots: int, receive: Callable[[Trial, dict[str, Any]], None]) -> None:
        super().__init__(
            ROUND,
            SCORE,
            "max",
            perturbation_interval=1,
            # After a resume, some trials are a round ahead. All meet again at the end of their next one.
            burn_in_period=max(len(trial.progress.rounds) for trial in folder.trials) + 1,
            custom_explore_fn=self._explore,
            log_config=False,
            synch=True,
        )
        self._folder, self._slots, self._receive = folder, slots, receive
        self._rng = np.random.default_rng([folder.sweep.config.search_seed, 1])

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        if result[PARCELS][0].score is None:
            return self.CONTINUE
        # Tune calls this before its callbacks, and the trial may be copied or replaced right here.
        self._receive(trial, result)
        return super().on_trial_result(tune_controller, trial, result)

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        trials = tune_controller.get_trials()
        active = [trial for trial in trials if trial.status in (Trial.PENDING, Trial.RUNNING)]
        if len(active) >= self._slots:
            return next((trial for trial in active if trial.status == Trial.PENDING), None)
        chosen = super().choose_trial_to_run(tune_controller)
        paused = next((trial for trial in trials if trial.status == Trial.PAUSED), None)
        if chosen or active or paused is None:
            return chosen
        # The others wait for a trial that has failed, and Tune would let them wait for ever. End the round without it.
        survivors = SimpleNamespace(get_trials=lambda: trials, get_live_trials=lambda: [paused])
        super().on_trial_result(cast(Any, survivors), paused, paused.last_result)
        return super().choose_trial_to_run(tune_controller) or paused

    def _explore(self, config: dict[str, Any]) -> dict[str, Any]:
        """From a better trial's config, one with its checkpoint and a whole experiment for the mutated values."""
        better: Handover = config[HANDOVER]
        space = self._folder.sweep.config.space
        for _ in range(MUTATION_ATTEMPTS):
            point = {key: axis.mutated(better.point[key], self._rng) for key, axis in space.items()}
            try:
                experiment = checked_experiment(
                    self._folder.sweep, self._folder.first, point, better.experiment.config.seed
                )
            except InputError:
                continue
            return {HANDOVER: replace(better, point=point, experiment=experiment)}
        return {HANDOVER: replace(better)}
