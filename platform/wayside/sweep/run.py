"""`wayside sweep`: from a sweep's config to its folder."""

import shlex
from pathlib import Path

from wayside.cli.progress import open_display
from wayside.cluster.resources import ray_for_trials
from wayside.storage.paths import StoragePath, locate
from wayside.sweep.checks import check_sweep
from wayside.sweep.config import Sweep
from wayside.sweep.folder import SweepFolder, open_sweep
from wayside.sweep.results import report, score_baselines
from wayside.training.interrupts import catching_interrupts
from wayside.training.interval import compile_simulator


def run_sweep(sweep: Sweep, out: str | Path | None = None, resume: bool = False) -> StoragePath:
    """Run all trials that have not ended, rank them, and return the sweep's folder."""
    experiments = check_sweep(sweep)
    with catching_interrupts() as interrupts, open_sweep(sweep, experiments[0], out, resume) as folder:
        with open_display() as display:
            for warning in folder.warnings:
                display.note(warning)
            ended, total = _count_trials(folder)
            verb, count = (
                ("Resuming", f"{ended} of {total} trials have ended") if resume else ("Running", f"{total} trials")
            )
            display.note(f"{verb} {sweep.name} in {folder.place}: {count}")
            try:
                if ended < total:
                    display.status("Starting")
                    compile_simulator(folder.first)
                    asked = [experiment.config.resources for experiment in experiments]
                    with ray_for_trials(asked, sweep.config.parallel) as slots:
                        interrupts.listen()
                        # Ray is imported only now that the launcher has set it up.
                        from wayside.sweep.tuning import run_trials

                        display.status(f"Training, up to {slots} at a time")
                        run_trials(folder, slots, display)
                display.status("Playing the baselines")
                baselines = score_baselines(folder)
            except BaseException:
                if any(trial.progress.decisions for trial in folder.trials):
                    display.note(f"Stopped. To go on, add: --out {shlex.quote(str(folder.place))} --resume")
                # Ray gives a SystemExit that passes through it the status 1. This raises the signal's own again.
                with interrupts.held():
                    pass
                raise
        report(folder, baselines)
    return locate(out) if out else folder.place


def _count_trials(folder: SweepFolder) -> tuple[int, int]:
    """Those that have ended, and all."""
    config = folder.sweep.config
    settings = config.samples if config.search == "optuna" else len(folder.groups)
    return sum(trial.progress.status != "unfinished" for trial in folder.trials), settings * max(len(config.seeds), 1)
