"""`wayside train`: from a checked experiment to a run folder."""

import time
from contextlib import closing
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from wayside.config import Experiment
from wayside.evaluate import evaluate, print_comparison
from wayside.launcher import ray_session
from wayside.progress import Display, open_display
from wayside.report import Report, scalars
from wayside.run_folder import RunFolder
from wayside_envs.contract import Baseline, random_policy

if TYPE_CHECKING:
    from wayside.learning.algorithm import PPO

LOG_SECONDS = 2
CHECKPOINT_SECONDS = 30


def train(experiment: Experiment, out: Path | None = None, started: float | None = None) -> Path:
    """Train, and return the run's folder. `stop.minutes` count from `started`, a `time.monotonic()`, or from now."""
    started = time.monotonic() if started is None else started
    with closing(RunFolder.create(experiment, out)) as run, open_display() as display:
        display.note(f"Training {experiment.name} in {run.path}")
        display.status("Starting")
        _compile_simulator(experiment)
        with ray_session(experiment.config.resources.runners):
            # Ray is imported only now that the launcher has set it up.
            from wayside.learning.algorithm import algorithm_config

            algorithm = algorithm_config(experiment).build_algo()
            try:
                algorithm.started, untrained = started, algorithm.export()
                _learn(algorithm, run, display)
                trained = algorithm.export()
                trained.save(run.policy)
            finally:
                algorithm.stop()
        display.status("Comparing with the baselines")
        baselines = {f"{experiment.domain.name}/{name}": rule for name, rule in experiment.domain.baselines.items()}
        policies: dict[str, Baseline] = {"trained": trained.factory, "untrained": untrained.factory, **baselines}
        results = {label: _validate(experiment, policy) for label, policy in policies.items()}
        run.log(_validation_scalars(results["trained"]), algorithm.decisions)
    print(f"Learned from {algorithm.decisions:,} decisions. On the validation scenarios:")
    print_comparison(results)
    return run.path


def _compile_simulator(experiment: Experiment) -> None:
    """Done here, it can be announced, and all runners on this machine find the result on disk."""
    scenario = experiment.stages[0][0].draw(0)
    simulator = experiment.domain.simulator(1, lambda _: scenario, experiment.options)
    simulator.step(random_policy(simulator, 0)(simulator.reset()))


def _learn(algorithm: "PPO", run: RunFolder, display: Display) -> None:
    """Train until a budget is spent; log, validate and save on the way."""
    experiment, curriculum = algorithm.experiment, algorithm.curriculum
    reports: list[Report] = []
    logged = saved = algorithm.seconds
    done = False
    while not done:
        stage, round_ = curriculum.stage, algorithm.decisions // experiment.config.validation.every
        result = algorithm.train()
        reports.append(result["report"])
        done = result["done"]
        if curriculum.stage != stage:
            display.note(f"Stage {curriculum.stage_name} begins after {algorithm.decisions:,} decisions")
        validation = {}
        if not done and algorithm.decisions // experiment.config.validation.every > round_:
            validation = _validation_scalars(_validate(experiment, algorithm.export().factory))
        if done or validation or algorithm.iteration == 1 or algorithm.seconds - logged >= LOG_SECONDS:
            now = algorithm.seconds
            values = {**scalars(reports, now - logged), **validation, "curriculum/stage": curriculum.stage + 1}
            run.log(values, algorithm.decisions)
            display.update(values, max(algorithm.budget_shares()), now, algorithm.decisions, curriculum.stage_name)
            reports, logged = [], now
        if done or algorithm.seconds - saved >= CHECKPOINT_SECONDS:
            run.add_checkpoint(algorithm.decisions, algorithm.save_checkpoint)
            saved = algorithm.seconds


def _validate(experiment: Experiment, policy: Baseline) -> list[dict[str, Any]]:
    seeds = range(experiment.config.validation.episodes)
    return evaluate(experiment.domain, experiment.options, policy, experiment.validation, seeds)


def _validation_scalars(rows: list[dict[str, Any]]) -> dict[str, float]:
    return {"validation/score": fmean(row["score"] for row in rows)}
