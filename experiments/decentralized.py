"""Measure decentralized training, and project it to a large cluster. These are times by the clock: use an idle machine.

    python experiments/decentralized.py rate [CONFIG] [key=value ...]       # two workers against one
    python experiments/decentralized.py score [CONFIG] [key=value ...]      # the same at equal decisions, on 3 seeds
    python experiments/decentralized.py network [CONFIG] [key=value ...]    # all-reduces across hosts; a projection

`network` needs Linux namespaces, and either the kernel's netem or vde2's wirefilter.
"""

import math
import pickle
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from wayside.cli.terminal import print_table
from wayside.launcher import ray_session
from wayside.learning.all_reduce import AllReduce, invitations, schedule

WARM_UP_DECISIONS, TIMED_SECONDS = 300_000, 15
SEEDS, SCORE_DECISIONS = range(3), 3_000_000
DELAYS, SUMS = (0.2, 2), 20
PAUSE_SECONDS = 0.3
"""A minibatch of a large batch takes this long, after which TCP begins again with a small window."""
NODES, CORES, EFFICIENCY = 64, 16, 0.8


class Timing(NamedTuple):
    rate: float
    batch: float
    sampling: float
    exchanging: float
    """Shares of the time."""
    driver: float
    """Its processor seconds in an iteration."""


@contextmanager
def running(config: str, *overrides: str) -> Iterator[Any]:
    from wayside.config import load_experiment
    from wayside.learning.algorithm import algorithm_config

    algorithm = algorithm_config(load_experiment(config, overrides)).build_algo()
    try:
        yield algorithm
    finally:
        algorithm.stop()


def timed(algorithm: Any, warm_up: int = WARM_UP_DECISIONS) -> Timing:
    """On the config's last stage, once each sampler has had that many decisions."""
    sizes, config = [len(stage) for stage in algorithm.experiment.stages], algorithm.config
    last_stage = np.repeat([0] * (len(sizes) - 1) + [1 / sizes[-1]], sizes)
    algorithm.curriculum.weights = lambda: last_stage
    is_whole = False
    while not is_whole or algorithm.decisions < warm_up * max(config.num_learners, config.num_env_runners):
        algorithm.train()
        is_whole = algorithm.report.learning.get("learners", 0) == config.num_learners
    reports, start, processor = [], time.perf_counter(), time.process_time()
    while (seconds := time.perf_counter() - start) < TIMED_SECONDS:
        algorithm.train()
        reports.append(algorithm.report)
    decisions = sum(report.decisions for report in reports)
    shares = [sum(report.seconds.get(name, 0) for report in reports) / seconds for name in ("sampling", "exchanging")]
    return Timing(
        decisions / seconds, decisions / len(reports), *shares, (time.process_time() - processor) / len(reports)
    )


def sized(workers: int, batch: int, minibatch: int) -> list[str]:
    sizes = [f"learning.batch_size={batch}", f"learning.minibatch_size={minibatch}"]
    return [f"resources.workers={workers}", *sizes, "stop={minutes: 600}"]


def rate(config: str, *overrides: str) -> None:
    from wayside.config import load_experiment

    learning, rows, first = load_experiment(config, overrides).config.learning, [], 0.0
    cases = {"1 worker": (1, 1), "2 workers": (2, 1), "2 workers, twice the sizes": (2, 2), "2 runners": (0, 1)}
    for name, (workers, times) in cases.items():
        settings = sized(workers, learning.batch_size * times, learning.minibatch_size * times)
        with running(config, *overrides, "resources.runners=2", *settings) as algorithm:
            own = timed(algorithm)
        first = first or own.rate
        rows.append((name, f"{own.rate:,.0f}", f"{own.rate / first:.2f}", f"{own.batch:,.0f}", f"{own.exchanging:.0%}"))
    print_table(["", "decisions/s", "ratio", "mean batch", "in all-reduces"], rows)


def score(config: str, *overrides: str) -> None:
    """The last weights, on the validation scenarios."""
    rows, budget = [], [f"stop={{decisions: {SCORE_DECISIONS}}}", "validation.episodes=20"]
    for workers in (1, 2):
        scores = []
        for seed in SEEDS:
            with running(config, *budget, *overrides, f"resources.workers={workers}", f"seed={seed}") as algorithm:
                while not algorithm.train()["done"]:
                    pass
                scores.append(algorithm.evaluate()["score"])
        rows.append([str(workers), *(f"{value:.4f}" for value in [*scores, fmean(scores)])])
    print_table(["workers", *(f"seed {seed}" for seed in SEEDS), "mean"], rows)


def peer(host: str) -> None:
    """One end of the timed all-reduces. It talks to its parent in pickles."""

    def tell(message: Any) -> None:
        pickle.dump(message, sys.stdout.buffer)
        sys.stdout.flush()

    end = AllReduce(host)
    tell(end.address)
    invitation, size = pickle.load(sys.stdin.buffer)
    end.join(invitation)
    means = []
    for values, pause in ((1, 0), (size, 0), (size, PAUSE_SECONDS)):
        message, seconds = np.zeros(values, np.float32), []
        for _ in range(5 + SUMS):
            # On a common beat, so that nobody's time includes waiting for a late start.
            time.sleep(pause and pause - time.monotonic() % pause)
            start = time.perf_counter()
            end(message)
            seconds.append(time.perf_counter() - start)
        means.append(fmean(seconds[5:]))
    tell(means)


def all_reduce_seconds(hosts: Sequence[int], delay: float, size: int) -> np.ndarray:
    """With a peer on each of these hosts: for one value, for a gradient, and for a gradient after a pause."""
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from cluster.hosts import Network, address

    with Network.start(delay) as network:
        added = {host: network.add_host() for host in {*hosts}}
        commands = [[*network.on(added[n]), sys.executable, __file__, "peer", address(added[n])] for n in hosts]
        peers = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for command in commands]
        addresses = [pickle.load(own.stdout) for own in peers]
        for own, invitation in zip(peers, invitations(hosts, addresses, 60), strict=True):
            own.stdin.write(pickle.dumps((invitation, size)))
            own.stdin.flush()
        return np.max([pickle.loads(own.communicate()[0]) for own in peers], axis=0)


def network(config: str, *overrides: str) -> None:
    from wayside.learning.worker_sampler import SLACK

    with running(config, *overrides, "resources.workers=1", "stop={minutes: 600}") as algorithm:
        alone, learning = timed(algorithm), algorithm.experiment.config.learning
        modules = [algorithm.get_module(name) for name in algorithm.architecture.ids]
    size, driver = sum(parameter.numel() for parameter in modules[0].parameters()) + 1, []
    for workers in (1, 4):
        with running(config, *overrides, *sized(workers, 1000 * workers, 1000 * workers)) as algorithm:
            driver.append(timed(algorithm, warm_up=20_000).driver)
    for_each_worker = (driver[1] - driver[0]) / 3
    measured = {
        "One worker, per decision": f"{1e6 / alone.rate:.1f} µs",
        "Of that, sampling": f"{alone.sampling:.0%}",
        "Gradient": f"{4 * size / 1000:.0f} kB",
        "Driver, per iteration and worker": f"{for_each_worker * 1000:.2f} ms",
    }
    print_table(["Measured", ""], measured.items())

    cases = {("within a host", 0): [0, 0]} | {(f"{n} hosts", delay): range(n) for delay in DELAYS for n in (2, 4)}
    sums = {case: all_reduce_seconds(hosts, case[1], size) for case, hosts in cases.items()}
    rows = [(name, f"{delay} ms", *(f"{own * 1000:.2f}" for own in times)) for (name, delay), times in sums.items()]
    print_table(["Measured all-reduce, ms", "delay", "one value", "gradient", "after a pause"], rows)

    workers, steps = NODES * CORES, schedule([rank // CORES for rank in range(NODES * CORES)])[0]
    across, rows = sum(step.peer >= CORES for step in steps), []
    # Some worker is taken to use its whole time limit in every iteration.
    spare = 1 / EFFICIENCY - 1 - (SLACK - 1) * alone.sampling
    for delay in DELAYS:
        one_sum = across * sums["2 hosts", delay][2] + (len(steps) - across) * sums["within a host", 0][2]
        for minibatches in (round(learning.batch_size / learning.minibatch_size), 4):
            overhead = len(modules) * learning.epochs * minibatches * one_sum + workers * for_each_worker
            share = math.ceil(overhead / spare * alone.rate)
            figures = (
                f"{one_sum * 1000:.0f} ms",
                str(minibatches),
                f"{share:,}",
                f"{share * workers / 1e6:,.0f} million",
            )
            rows.append((f"{delay} ms", *figures))
    print(f"A PROJECTION: the batch that {NODES} nodes of {CORES} cores need for {EFFICIENCY:.0%} efficiency,")
    print(f"which is {EFFICIENCY * workers * alone.rate / 1e6:.0f} million decisions a second.")
    print_table(["delay", "all-reduce", "minibatches", "for each worker", "batch_size"], rows)


def main(command: str = "", first: str = "rail-quick", *overrides: str) -> None:
    if command == "peer":
        peer(first)
    elif measure := {"rate": rate, "score": score, "network": network}.get(command):
        with ray_session(2):
            measure(first, *overrides)
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main(*sys.argv[1:])
