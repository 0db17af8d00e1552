"""The tables of docs/dispatch-planner.md: python experiments/dispatch_scores.py FOLDER [POLICY ...]

FOLDER holds problems.zip and best_known.csv. `dispatch/planner@10` is the planner with an effort of 10, and `@equal`
gives it about the time that the first policy took. Each problem is played as saved. Seconds are processor time for
simulator and policy together, without reading and compiling.
"""

import argparse
import csv
import re
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from wayside.judging.episodes import play_episode
from wayside.judging.matches import single_threaded
from wayside.player import Player, load_player
from wayside_envs.dispatch.files import read_problems
from wayside_envs.dispatch.planner import FULL_SIZE
from wayside_envs.dispatch.problem import Problem

POLICIES = ["dispatch/random", "dispatch/first-come", "dispatch/greedy", "dispatch/pretrained", "dispatch/planner@1"]
SECONDS_AN_EFFORT = 0.5
DISTURBED = ["late_departures=0.3", "running_delays=0.5"]


def is_held_out(name: str) -> bool:
    """Its number is 4, 8, 12 and so on."""
    number = int(name.rpartition("_")[2])
    return number > 0 and number % 4 == 0


def player_for(policy: str, options: list[str]) -> Player:
    name, _, effort = policy.partition("@")
    return load_player(name, assignments=options + [f"effort={effort}"] * (effort not in ("", "equal")))


def with_effort(player: Player, effort: float) -> Player:
    return player.under(player.options.model_copy(update={"effort": effort}))


def play(player: Player, problem: Problem, seeds: range, folder: Path | None) -> tuple[float, float]:
    """The mean objective, which is infinite without a feasible plan, and the mean seconds."""
    stem, start = folder / problem.name if folder else None, time.process_time()
    with single_threaded():
        played = [play_episode(*player, replace(problem, seed=seed), seed, stem) for seed in seeds]
    return float(np.mean([own.get("objective", np.inf) for own in played])), (time.process_time() - start) / len(seeds)


def line(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def summarize(names: list[str], objectives: np.ndarray, seconds: np.ndarray, reference: np.ndarray) -> None:
    """Gaps leave out the problems whose reference is 0."""
    families = np.array([re.sub(r"(?<=nor)\d.*|(?<=smi).*|_\d+$", "", name) for name in names])
    groups = {"all": reference > 0, "held out": np.array([*map(is_held_out, names)]) & (reference > 0)}
    groups |= {f"held out, {family}": groups["held out"] & (families == family) for family in dict.fromkeys(families)}
    for label, chosen in groups.items():
        if chosen.any():
            gaps = objectives[chosen] / reference[chosen, None] - 1
            cells = [
                f"{median:.1%} ({mean:.1%})" for median, mean in zip(np.median(gaps, 0), gaps.mean(0), strict=True)
            ]
            line(f"median (mean) gap, {label}", chosen.sum(), *cells)
    line("feasible", len(names), *np.isfinite(objectives).sum(axis=0))
    line("below the reference", len(names), *(objectives < reference[:, None]).sum(axis=0))
    line("median (most) seconds", len(names), *(f"{np.median(own):.2f} ({own.max():.2f})" for own in seconds.T))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("policies", nargs="*", default=POLICIES)
    parser.add_argument("--only", nargs="+", default=["*"], help="patterns for the problems' names")
    parser.add_argument("--held-out", action="store_true", help="only those kept out of training and tuning")
    parser.add_argument("--disturbed", type=int, metavar="SEEDS", help="then gaps are to the first policy")
    parser.add_argument("--save", type=Path, help="a folder for each policy's solutions")
    arguments = parser.parse_args()
    problems = read_problems(arguments.folder / "problems.zip", arguments.only)
    problems = [own for own in problems if is_held_out(own.name) or not arguments.held_out]
    rows = csv.DictReader((arguments.folder / "best_known.csv").read_text().splitlines())
    best = {row["instance"]: int(row["best_known"]) for row in rows}
    options, seeds = DISTURBED if arguments.disturbed else [], range(arguments.disturbed or 1)
    players = [player_for(policy, options) for policy in arguments.policies]
    folders = [arguments.save and arguments.save / re.sub(r"\W", "-", policy) for policy in arguments.policies]
    for player, folder in zip(players, folders, strict=True):
        play(with_effort(player, 0.01), player.domain.sources("small", player.options)[0].draw(0), range(1), None)
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
    line("objective (seconds)", "best known", *arguments.policies)
    line(*["---"] * (len(players) + 2))
    results = []
    for problem in problems:
        results.append([])
        for policy, player, folder in zip(arguments.policies, players, folders, strict=True):
            if policy.endswith("@equal"):
                shrinking = min(problem.agent_count / FULL_SIZE, 1) ** 2
                player = with_effort(player, results[-1][0][1] / SECONDS_AN_EFFORT / shrinking)
            results[-1].append(play(player, problem, seeds, folder))
        line(problem.name, best[problem.name], *(f"{value:.0f} ({spent:.2f})" for value, spent in results[-1]))
    names, (objectives, seconds) = [own.name for own in problems], np.transpose(results, (2, 0, 1))
    summarize(
        names, objectives, seconds, objectives[:, 0] if arguments.disturbed else np.array([*map(best.get, names)])
    )


if __name__ == "__main__":
    main()
