import pytest

from wayside.storage.paths import locate
from wayside.sweep.checks import check_sweep
from wayside.sweep.config import Sweep
from wayside.sweep.folder import SweepFolder
from wayside.sweep.population import replace_worst
from wayside.sweep.trial_folder import Round


@pytest.fixture
def folder(sweep_file):
    """Four trials have ended round 1, each better than the one before."""
    sweep = Sweep(sweep_file("space: {learning.clip: {uniform: [0.1, 0.3]}}", "samples: 4", "scheduler: pbt"))
    folder = SweepFolder(locate("out"), sweep, check_sweep(sweep), lambda: None)
    for score, trial in enumerate(folder.trials):
        trial.state.decisions, trial.state.rounds = 100, [Round(decisions=100, score=score)]
        trial.save()
    return folder


def test_the_worst_copies_the_best_once_a_round(folder):
    worst, *others = folder.trials
    assert replace_worst(folder, folder.trials) == [worst]
    assert (worst.state.copied[0].trial, worst.score) == ("004", 3)
    assert replace_worst(folder, folder.trials) == []
    # As after a resume, if the copy has ended since.
    assert replace_worst(folder, others) == []


def test_a_trial_that_has_trained_past_the_round_is_not_replaced(folder):
    folder.trials[0].state.decisions = 200
    assert replace_worst(folder, folder.trials) == []
