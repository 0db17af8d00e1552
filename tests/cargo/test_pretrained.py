"""The shipped policy, on seeds that it was not trained on."""

import numpy as np
import pytest

from wayside.evaluate import evaluate
from wayside.player import load_player
from wayside_envs.cargo.domain import CARGO


def mean(policy, name, episodes, metric="objective", options=()):
    _, settings, factory = load_player(f"cargo/{policy}", assignments=options)
    rows = evaluate(CARGO, settings, factory, CARGO.sources(name, settings), range(episodes), appraise=metric == "gap")
    return np.mean([row[metric] for row in rows])


@pytest.mark.parametrize("task", ["task_1_time", "task_2_cost", "task_3_multimodal"])
def test_it_is_within_1_percent_of_the_optimum_on_six_nodes(task):
    assert mean("pretrained", task, 30, "score") > 0.99


def test_it_is_within_5_percent_of_the_bound_on_the_calm_corridor():
    assert mean("pretrained", "corridor-500-calm", 5, "gap") < 0.05


@pytest.mark.parametrize("name", ["corridor-500", "supply-hard"])
def test_it_beats_the_rules_and_the_better_rule_beats_greedy(name):
    assert mean("pretrained", name, 12) < mean("congestion-aware", name, 12) < mean("greedy", name, 12)


def test_it_follows_the_weights():
    def under(weight, metric):
        return mean("pretrained", "corridor-500-calm", 1, metric, [f"weights={{{weight}: 1}}"])

    assert under("time", "time") < under("cost", "time") / 2
    assert under("cost", "cost") < under("time", "cost") / 1.5
