"""From a sweep's config to its folder."""

import shlex
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from wayside.cluster.resources import ray_for_trials
from wayside.config import Experiment
from wayside.storage.claim import claimed
from wayside.storage.paths import StoragePath
from wayside.storage.run_description import CONFIG_FILE
from wayside.storage.run_folder import RunFolder
from wayside.storage.validation_record import VALIDATION_FILE, ValidationRecord
from wayside.sweep.checks import check_sweep
from wayside.sweep.config import Sweep
from wayside.sweep.folder import SWEEP_FILE, TRIALS, SweepFolder
from wayside.sweep.ranking import ranked
from wayside.training.interrupts import Interrupts, catching_interrupts
from wayside.training.interval import compile_simulator
from wayside.training.progress import Progress
from wayside.training.validation import RunValidator, Validator
from wayside_envs.errors import RunError

RESULTS_FILE, BEST_FILE = "results.json", "best.yaml"


class Outcome(NamedTuple):
    results: dict[str, Any]
    """What results.json holds."""
    best_config: StoragePath
    best_trial: StoragePath


def run_sweep(
    sweep: Sweep, out: str | Path | None = None, resume: bool = False, progress: Progress | None = None
) -> Outcome:
    """Run all trials that have not ended, and rank them. Prints nothing without `progress`."""
    checked, progress = check_sweep(sweep), progress or Progress()
    with (
        catching_interrupts() as interrupts,
        claimed(out, sweep.name, resume, "sweep", SWEEP_FILE, progress.warn) as claim,
    ):
        folder = SweepFolder(claim, sweep, checked, progress)
        try:
            _train(folder, checked, resume, interrupts)
            progress.status("Playing the baselines")
            baselines = _play_baselines(folder)
        except BaseException:
            if any(trial.state.decisions for trial in folder.trials):
                progress.note(f"Stopped. To go on, add: --out {shlex.quote(str(folder.place))} --resume")
            # Ray gives a SystemExit that passes through it the status 1. This raises the signal's own again.
            with interrupts.held():
                pass
            raise
        groups, bounds = ranked(folder.groups), sweep.first.domain.score_range
        ranking = [{"rank": rank, **group.entry(sweep.config, bounds)} for rank, group in enumerate(groups, start=1)]
        folder.write(RESULTS_FILE, results := {"ranking": ranking, "baselines": baselines})
        best = next((trial for group in groups for trial in group.sound), None)
        if best is None:
            raise RunError(f"all trials failed; {folder.trials[0].place}: {folder.trials[0].state.error}")
        (folder.place / BEST_FILE).write((best.place / CONFIG_FILE).read())
    return Outcome(results, claim.place / BEST_FILE, claim.place / TRIALS / best.name)


def _train(folder: SweepFolder, checked: list[Experiment], resume: bool, interrupts: Interrupts) -> None:
    config, progress, ended = folder.sweep.config, folder.progress, len(folder.trials) - len(folder.unfinished)
    total = (config.samples if config.search == "optuna" else len(folder.groups)) * len(folder.seeds)
    verb, count = ("Resuming", f"{ended} of {total} trials have ended") if resume else ("Running", f"{total} trials")
    progress.note(f"{verb} {folder.sweep.name} in {folder.place}: {count}")
    if ended < total:
        progress.status("Starting")
        compile_simulator(folder.sweep.first)
        with ray_for_trials([experiment.config.resources for experiment in checked], config.parallel) as slots:
            interrupts.listen()
            # Ray is imported only now that the launcher has set it up.
            from wayside.sweep.tuning import run_trials

            progress.status(f"Training, up to {slots} at a time")
            folder.write(SWEEP_FILE, folder.stored)
            run_trials(folder, slots)


def _play_baselines(folder: SweepFolder) -> dict[str, float]:
    """Once for all trials, whose folders then get the episodes and the comparison."""
    record = ValidationRecord(folder.place / VALIDATION_FILE)
    record.first_seed = folder.stored["first_seed"]
    validator = Validator(folder.sweep.first, record)
    played = {label: validator.episodes(label, rule) for label, rule in validator.baselines.items()}
    record.save([])
    for trial in (trial for trial in folder.trials if played and trial.state.rounds):
        run = RunFolder(trial.place, folder.experiment(trial), is_trial=True)
        run.validations.episodes |= played
        RunValidator(run).advance_baselines()
    return {label: fmean(episode["score"] for episode in episodes) for label, episodes in played.items()}
