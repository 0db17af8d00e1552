"""Measure what a decision costs each part of training, and project that to many runners.

    python experiments/scaling.py [CONFIG] [key=value ...]

Times are CPU time of the thread or process that does the work, so other load on the machine matters little.
"""

import math
import pickle
import sys
import time
from collections.abc import Callable
from statistics import median
from typing import Any

import numpy as np

from wayside.cli.terminal import print_table
from wayside.config import load_experiment
from wayside.launcher import ray_session

WARM_UP, ITERATIONS, SYNCS = 5, 12, 50
NODES, CORES, LINK_BYTES_PER_SECOND = 64, 16, 10e9 / 8


def cpu_seconds(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.thread_time()
    result = work()
    return time.thread_time() - start, result


def measure(algorithm: Any) -> dict[str, float]:
    """On the config's last stage, with one remote runner."""
    import ray

    from wayside.learning.env_runner import Request

    runners, learners = algorithm.env_runner_group, algorithm.learner_group
    update, updates = learners.update, []

    def timed_update(**arguments: Any) -> Any:
        seconds, result = cpu_seconds(lambda: update(**arguments))
        updates.append(seconds)
        return result

    def runner_clock() -> float:
        return runners.foreach_env_runner(lambda _: time.process_time())[0]

    for _ in range(WARM_UP):
        algorithm.train()
    learners.update = timed_update
    # The runner reads its clock after the requests in its queue, so both readings lie between fragments.
    runner_start, driver_start, decisions = runner_clock(), time.process_time(), algorithm.decisions
    agent_steps = 0
    for _ in range(ITERATIONS):
        algorithm.train()
        agent_steps += algorithm.report.agent_steps
    driver, runner = time.process_time() - driver_start, runner_clock() - runner_start
    decisions = algorithm.decisions - decisions

    batch_size = algorithm.experiment.config.learning.batch_size
    request = Request(0, batch_size, algorithm.curriculum.weights(), learners.get_weights())
    (fragment,) = runners.foreach_env_runner("sample", kwargs={"request": request})
    stores, loads, calls = [], [], []
    for _ in range(SYNCS):
        seconds, stored = cpu_seconds(lambda: ray.put(request._replace(module_state=learners.get_weights())))
        stores.append(seconds)
        start = time.process_time()
        loads += runners.foreach_env_runner(
            lambda runner, request: cpu_seconds(lambda: runner.module.set_state(request.module_state))[0],
            kwargs={"request": stored},
        )
        calls.append(time.process_time() - start)
    rows = sum(len(batch["actions"]) for batch in fragment.batches.values())
    return {
        "decisions": decisions / ITERATIONS,
        "agent_steps": agent_steps / decisions,
        "bytes": len(pickle.dumps(fragment)) / rows,
        "weight_bytes": len(pickle.dumps(request)),
        "runner": runner / decisions,
        "learner": sum(updates) / decisions,
        "driver": (driver - sum(updates)) / decisions,
        "store": median(stores),
        "load": median(loads),
        "call": median(calls),
    }


def print_measured(cost: dict[str, float], observation_size: int) -> None:
    total = cost["runner"] + cost["learner"] + cost["driver"]
    lines = {
        "Values in an observation": f"{observation_size}",
        "Decisions in a batch": f"{cost['decisions']:,.0f}",
        "Agent-steps per decision": f"{cost['agent_steps']:.1f}",
        "Bytes per decision, runner to driver": f"{cost['bytes']:.0f}",
        "Runner, per decision": f"{cost['runner'] * 1e6:.1f} µs",
        "Learner, per decision": f"{cost['learner'] * 1e6:.1f} µs",
        "Driver apart from learning, per decision": f"{cost['driver'] * 1e6:.1f} µs",
        "The learner's share of all three": f"{cost['learner'] / total:.0%}",
        "Weights": f"{cost['weight_bytes'] / 1000:.0f} kB",
        "Weight sync: storing them, once per update": f"{cost['store'] * 1000:.2f} ms",
        "Weight sync: the driver's call, per runner": f"{cost['call'] * 1000:.2f} ms",
        "Weight sync: loading them, in each runner": f"{cost['load'] * 1000:.2f} ms",
    }
    print_table(["Measured", ""], lines.items())


def print_projection(cost: dict[str, float]) -> None:
    """Each limit on its own, if every runner keeps a share as large as the measured batch."""
    runners, offered = NODES * CORES, NODES * CORES / cost["runner"]
    limits = {
        "One CPU learner, in the driver": 1 / (cost["learner"] + cost["driver"]),
        "The driver, with learners that take no time": 1 / cost["driver"],
        "The head's link, at 10 Gbit/s": LINK_BYTES_PER_SECOND / cost["bytes"],
        "Weight sync": 1 / (cost["call"] + cost["store"] / runners) * cost["decisions"],
        f"{NODES} nodes of {CORES} runners": offered,
    }
    rows = [(name, f"{rate:,.0f}", f"{rate * cost['runner']:,.1f}") for name, rate in limits.items()]
    print_table(["Projected limit", "decisions/s", "runners kept busy"], rows)
    print(f"One learner keeps up with {limits['One CPU learner, in the driver'] * cost['runner']:.1f} runners.")
    print(
        f"{NODES} nodes would need {math.ceil(offered * cost['learner']):,} CPU learners, "
        f"{offered * cost['driver']:.0f} drivers and {offered * cost['bytes'] * 8 / 1e9:,.0f} Gbit/s into the head."
    )


def main(config: str = "rail-quick", *overrides: str) -> None:
    fixed = ["resources.runners=1", "resources.learners=0", "stop={minutes: 600}"]
    experiment = load_experiment(config, [*overrides, *fixed])
    with ray_session(1):
        from wayside.learning.algorithm import algorithm_config

        algorithm = algorithm_config(experiment).build_algo()
        sizes = [len(stage) for stage in experiment.stages]
        last_stage = np.repeat([0] * (len(sizes) - 1) + [1 / sizes[-1]], sizes)
        algorithm.curriculum.weights = lambda: last_stage  # type: ignore[method-assign]
        try:
            cost = measure(algorithm)
        finally:
            algorithm.stop()
    print_measured(cost, experiment.spec.observation_size)
    print_projection(cost)


if __name__ == "__main__":
    main(*sys.argv[1:])
