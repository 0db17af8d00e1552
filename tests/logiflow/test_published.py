"""The figures of the original, which its README gives or which were measured on its simulator."""

from statistics import fmean

import pytest

from wayside.evaluate import evaluate
from wayside_envs.contract import Settings
from wayside_envs.logiflow.baselines import as_baseline, round_robin
from wayside_envs.logiflow.domain import LOGIFLOW
from wayside_envs.logiflow.published import Move
from wayside_envs.logiflow.tasks import TASKS, Scenario, TaskSource


class PlainSeeds(TaskSource):
    def draw(self, seed):
        return Scenario(self.task, seed)


def play(baseline, seeds=(0,), source=TaskSource):
    return evaluate(LOGIFLOW, Settings(), LOGIFLOW.baselines.get(baseline, baseline), [*map(source, TASKS)], seeds)


@pytest.mark.parametrize(
    ("baseline", "scores", "mean", "mean_of_20_seeds"),
    [
        ("round-robin", [0.473, 0.472, 0.461], 0.469, 0.466),
        ("heuristic", [0.768, 0.763, 0.814], 0.782, 0.778),
        ("resilient", [0.761, 0.752, 0.814], 0.776, 0.772),
        ("pull", [0.872, 0.906, 0.989], 0.922, 0.930),
    ],
)
def test_baselines_score_as_in_the_original(baseline, scores, mean, mean_of_20_seeds):
    ours = [row["score"] for row in play(baseline)]
    assert ours == scores and round(fmean(ours), 3) == mean
    assert round(fmean(row["score"] for row in play(baseline, range(20), PlainSeeds)), 3) == mean_of_20_seeds


@pytest.mark.parametrize(
    ("baseline", "metric", "values"),
    [
        ("round-robin", "rewards", [26.563, 35.858, 38.708]),
        ("round-robin", "invalid_moves", [0, 0, 6]),
        ("heuristic", "rewards", [35.149, 46.004, 52.561]),
        ("heuristic", "delivered", [52.08, 72.23, 143.12]),
        ("heuristic", "invalid_moves", [0, 3, 7]),
    ],
)
def test_baselines_tally_as_in_the_original(baseline, metric, values):
    assert [row[metric] for row in play(baseline)] == pytest.approx(values, abs=1e-9)


def test_the_heuristic_opens_as_in_the_original():
    simulator = LOGIFLOW.referee(TaskSource("hard").draw(0), Settings())
    policy, rows, opening = LOGIFLOW.baselines["heuristic"](simulator, 0), simulator.reset(), []
    for _ in range(4):
        rows = simulator.step(policy(rows))
        opening.append((*simulator.last_move()[0], simulator.observe()["last_reward"]))
    assert opening == [(8, 11, 12.0, 0.469), (9, 11, 14.23, 0.454), (8, 11, 15.82, 0.751), (7, 10, 16.67, 0.759)]


def test_a_token_delivery_earns_the_whole_sla():
    token = as_baseline(lambda seen, loads: round_robin(seen, loads) if seen["step_count"] else Move(8, 10, 0.01))
    assert [row["score"] for row in play(token)] == [0.676, 0.672, 0.660]
    assert round(fmean(row["score"] for row in play(token, range(20), PlainSeeds)), 3) == 0.670


@pytest.mark.parametrize("baseline", ["round-robin", "heuristic", "resilient"])
def test_overloads_are_rare(baseline):
    assert max(row["bottlenecks"] for row in play(baseline)) <= 1


@pytest.mark.parametrize(("task", "total"), [("easy", 659), ("medium", 1074), ("hard", 1546)])
def test_the_schedule_adds_up(task, total):
    orders = map(TASKS[task].order, range(TASKS[task].steps))
    assert sum(order.volume / (1, 1.22, 1.10, 1.16)[order.kind] for order in orders) == pytest.approx(total)
