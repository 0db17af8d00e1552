import pytest

from wayside.sweep.population import turns
from wayside.sweep.trial_folder import Round


@pytest.fixture
def folder(sweep_folder):
    """Four trials have ended round 1, each better than the one before."""
    folder = sweep_folder("space: {learning.clip: {uniform: [0.1, 0.3]}}", "samples: 4", "scheduler: pbt")
    for score, trial in enumerate(folder.trials):
        trial.state.decisions, trial.state.rounds = 100, [Round(decisions=100, score=score)]
        trial.save()
    return folder


def copied_before_the_next_turn(folder):
    """Each call is like a resume."""
    next(turns(folder, []))
    return {
        trial.name: [copying.trial for copying in trial.state.copied] for trial in folder.trials if trial.state.copied
    }


def test_the_worst_copies_the_best_once_a_round(folder):
    assert copied_before_the_next_turn(folder) == {"001": ["004"]}
    assert folder.trials[0].score == 3
    assert copied_before_the_next_turn(folder) == {"001": ["004"]}
    folder.trials[0].state.status = "failed"
    assert copied_before_the_next_turn(folder) == {"001": ["004"]}


def test_a_trial_that_has_trained_past_the_round_is_not_replaced(folder):
    folder.trials[0].state.decisions = 200
    assert copied_before_the_next_turn(folder) == {}


def test_those_behind_go_first_and_the_next_round_waits_for_them(folder):
    late, running = folder.trials[2], []
    late.state.rounds = []
    order = turns(folder, running)
    running.append(next(order))
    assert (running, next(order)) == ([late], None)
    running.pop().state.rounds = [Round(decisions=100, score=-1)]
    assert [next(order) for _ in range(4)] == folder.trials
    assert late.state.copied[0].trial == "004"
