import math

import numpy as np
import pytest
from scipy import stats

from wayside.judging import statistics
from wayside.judging.pareto import undominated, weight_grid
from wayside.judging.statistics import Bootstrap, interquartile_mean, tail_share


def test_the_interquartile_mean_is_scipys_trimmed_mean():
    assert interquartile_mean(np.array([100, 1, 2, 3, 4, 5, 6, -50])) == 3.5
    rng = np.random.default_rng(0)
    for count in range(1, 14):
        values = rng.exponential(size=(3, count))
        assert interquartile_mean(values) == pytest.approx(stats.trim_mean(values, 0.25, axis=1))


def test_the_tails_are_those_of_students_t():
    # The t table has 2.776 for 4 degrees of freedom, and 2.101 for 18.
    assert stats.norm.isf(tail_share(5, 1)) == pytest.approx(2.776 * math.sqrt(5 / 4), abs=1e-3)
    assert stats.norm.isf(tail_share(20, 2)) == pytest.approx(2.101 * math.sqrt(10 / 9), abs=1e-3)
    assert tail_share(10**6, 3) == pytest.approx(0.025, abs=1e-5)


def test_the_intervals_are_those_of_scipys_bootstrap_with_a_sample_for_each_scenario():
    rng = np.random.default_rng(1)
    values = rng.exponential(size=(2, 3, 30)) + np.array([0, 1, 5])[:, None]
    bootstrap = Bootstrap(values)

    def scipys(strata, statistic):
        def pooled(*samples, axis):
            return statistic(np.concatenate(samples, axis=axis), axis=axis)

        level = 1 - 2 * tail_share(90, 3)
        found = stats.bootstrap(strata, pooled, confidence_level=level, method="percentile", random_state=rng)
        low, high = found.confidence_interval
        return pytest.approx(pooled(*strata, axis=0)), pytest.approx([low, high], abs=(high - low) / 25)

    assert bootstrap.mean(1) == scipys(values[1], np.mean)
    assert bootstrap.iqm(0) == scipys(values[0], lambda values, axis: stats.trim_mean(values, 0.25, axis))
    assert bootstrap.difference(1, 0) == scipys(values[1] - values[0], np.mean)


def test_with_three_seeds_the_interval_still_holds_the_truth_nineteen_times_in_twenty(monkeypatch):
    monkeypatch.setattr(statistics, "RESAMPLES", 500)
    rng = np.random.default_rng(2)
    intervals = np.array([Bootstrap(rng.normal(size=(1, 4, 3))).mean(0).interval for _ in range(1000)])
    assert 0.93 < ((intervals[:, 0] < 0) & (intervals[:, 1] > 0)).mean() < 0.97


def test_what_scenarios_and_seeds_do_to_all_alike_leaves_no_doubt():
    by_scenario = Bootstrap(np.array([[[1, 1, 1], [9, 9, 9]]]))
    assert by_scenario.mean(0) == (5, [5, 5])
    luck = np.random.default_rng(3).normal(size=(2, 9))
    assert Bootstrap(np.array([luck, luck + 0.25])).difference(1, 0).interval == pytest.approx([0.25, 0.25])


def test_with_one_seed_each_the_scenarios_are_resampled():
    values = np.random.default_rng(4).normal(size=(1, 200, 1))
    bootstrap = Bootstrap(values)
    assert not bootstrap.is_stratified
    assert bootstrap.mean(0).interval == pytest.approx(
        stats.ttest_1samp(values.ravel(), 0).confidence_interval(), abs=0.01
    )


def test_an_episode_that_one_policy_lacks_counts_for_none():
    bootstrap = Bootstrap(np.array([[[1, 2, 30], [40, 50, 60]], [[2, 4, math.nan], [math.inf, math.nan, math.nan]]]))
    assert (bootstrap.episodes, bootstrap.mean(0), bootstrap.difference(1, 0)) == (2, (1.5, [1, 2]), (1.5, [1, 2]))
    assert Bootstrap(np.array([[[7.0]]])).iqm(0) == (7, None)
    assert math.isnan(Bootstrap(np.array([[[math.nan]]])).mean(0).value)


def test_resampling_in_parts_changes_nothing(monkeypatch):
    values = np.random.default_rng(5).normal(size=(1, 2, 8))
    whole = Bootstrap(values).iqm(0)
    monkeypatch.setattr(statistics, "VALUES_AT_ONCE", 16 * 999)
    assert Bootstrap(values).iqm(0) == whole


@pytest.mark.parametrize(("count", "points"), [(2, 11), (3, 21), (4, 35), (6, 21), (50, 50)])
def test_a_grid_has_each_corner_and_no_point_twice(count, points):
    grid = np.array([[*weights.values()] for weights in weight_grid([*map(str, range(count))])])
    assert len(grid) == len(np.unique(grid, axis=0)) == points
    assert grid.sum(axis=1) == pytest.approx(1)
    assert (grid.max(axis=0) == 1).all()


def test_the_front_keeps_equals_and_drops_what_is_beaten_or_unknown():
    outcomes = [(1, 9), (4, 4), (4, 4 + 1e-14), (4, 5), (5, 5), (9, 1), (10, 1), (0, math.nan)]
    assert undominated(np.array(outcomes)).tolist() == [True, True, True, False, False, True, False, False]
