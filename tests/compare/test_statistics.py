import math

import numpy as np
import pytest
from scipy import stats

from wayside.evaluate import summarize
from wayside.judging.pareto import undominated, weight_grid
from wayside.judging.statistics import PairedSample, interquartile_mean, mean_interval

TRIALS = 2000
SCORES = {
    "normal": stats.norm(3, 2),
    "skewed": stats.gamma(4),
    "very skewed": stats.expon(),
    "even from 0 to 1": stats.uniform(),
    "crowded below 1": stats.beta(8, 1),
    "mostly near 0 or 1": stats.beta(0.5, 0.5),
}


def coverage(intervals, truth):
    low, high = np.transpose(intervals)
    return ((low <= truth) & (truth <= high)).mean()


@pytest.mark.parametrize("scales", [[1], [1, 2, 5]], ids=["one scenario", "three unlike ones"])
@pytest.mark.parametrize("kind", SCORES)
def test_four_episodes_hold_the_true_mean_about_nineteen_times_in_twenty(kind, scales):
    draws = SCORES[kind].rvs((TRIALS, len(scales), 4), random_state=0) * np.array(scales)[:, None]
    intervals = [mean_interval(values.ravel(), np.repeat(scales, 4)) for values in draws]
    least = 0.90 if kind in ("very skewed", "crowded below 1") else 0.92
    assert least < coverage(intervals, SCORES[kind].mean() * np.mean(scales)) < 0.975


@pytest.mark.parametrize("chance", [0.05, 0.3, 0.5, 0.9])
def test_scores_that_are_all_or_nothing_hold_it_too(chance):
    intervals = np.array([mean_interval([5] * wins + [1] * (4 - wins), bounds=(1, 5)) for wins in range(5)])
    holds = (intervals[:, 0] <= 1 + 4 * chance) & (1 + 4 * chance <= intervals[:, 1])
    assert stats.binom(4, chance).pmf(range(5))[holds].sum() >= 0.95
    assert (intervals[3] - 1) / 4 == pytest.approx(stats.binomtest(3, 4).proportion_ci())


@pytest.mark.parametrize("scenarios", [1, 3])
def test_paired_differences_and_interquartile_means_hold_it_too(scenarios):
    rng, shape = np.random.default_rng(1), (TRIALS, 2, scenarios, 4)
    luck = rng.normal(0, 10, shape)[:, :1]
    pairs = luck + rng.gamma([[[4]], [[2]]], size=shape)
    assert 0.93 < coverage([PairedSample(pair).difference(0, 1).interval for pair in pairs], 2) < 0.975
    assert 0.92 < coverage([PairedSample(one).iqm(0).interval for one in luck], 0) < 0.985


def test_without_skew_it_is_students_interval_and_for_two_scenarios_welchs():
    near, far = np.array([1, 2, 4, 5]), np.array([10, 18, 22, 30])
    assert mean_interval(near) == pytest.approx(stats.ttest_1samp(near, 0).confidence_interval())
    welch = stats.ttest_ind(near / 2, -far / 2, equal_var=False).confidence_interval()
    assert mean_interval([*near, *far], [*"aaaabbbb"]) == pytest.approx(welch)


def test_skew_lengthens_one_side_and_bounds_cut_it_off():
    values = [0.7, 0.95, 0.97, 0.99]
    student, (low, high) = stats.ttest_1samp(values, 0).confidence_interval(), mean_interval(values)
    assert (low < student.low, high) == (True, pytest.approx(student.high))
    assert mean_interval(values, bounds=(0, 1)) == [low, 1]


def test_the_interquartile_mean_and_its_interval_are_scipys():
    assert interquartile_mean(np.array([100, 1, 2, 3, 4, 5, 6, -50])) == 3.5
    rng = np.random.default_rng(0)
    for values in (rng.exponential(size=count) for count in range(1, 14)):
        assert interquartile_mean(values) == pytest.approx(stats.trim_mean(values, 0.25))
    values = np.array([-90, -9, -4, -1, 1, 4, 9, 30])
    # Against a constant, Yuen's test has the error and the freedom of one trimmed mean.
    yuen = stats.ttest_ind(values, np.zeros(8), trim=0.25, equal_var=False).confidence_interval()
    assert PairedSample(values[None, None]).iqm(0).interval == pytest.approx(yuen)


def test_what_scenarios_and_seeds_do_to_all_alike_leaves_no_doubt():
    assert PairedSample(np.array([[[1, 1, 1], [9, 9, 9]]])).mean(0) == (5, [5, 5])
    luck = np.random.default_rng(3).normal(size=(2, 9))
    assert PairedSample(np.array([luck, luck + 0.25])).difference(1, 0).interval == pytest.approx([0.25, 0.25])


def test_with_one_seed_each_the_interval_is_over_scenarios():
    sample = PairedSample(np.array([[[1], [2], [6]]]))
    assert (sample.is_stratified, sample.mean(0).interval) == (False, mean_interval([1, 2, 6]))


def test_a_summary_has_the_interval_of_a_comparison_also_where_scenarios_share_a_name():
    values = np.random.default_rng(4).exponential(size=(3, 4)) + np.array([[0], [10], [20]])
    rows = [{"scenario": "aab"[index], "seed": seed, "score": score} for (index, seed), score in np.ndenumerate(values)]
    assert summarize(rows)["score_interval"] == pytest.approx(PairedSample(values[None]).mean(0).interval)


def test_an_episode_that_one_policy_lacks_counts_for_none():
    sample = PairedSample(np.array([[[1, 2, 30], [40, 50, 60]], [[2, 4, math.nan], [math.inf, math.nan, math.nan]]]))
    of_two = 1.5, mean_interval([1, 2])
    assert (sample.episodes, sample.mean(0), sample.difference(1, 0)) == (2, of_two, of_two)
    assert PairedSample(np.array([[[7.0]]])).iqm(0) == (7, None)
    assert math.isnan(PairedSample(np.array([[[math.nan]]])).iqm(0).value)


@pytest.mark.parametrize(("count", "points"), [(2, 11), (3, 21), (4, 35), (6, 21), (50, 50)])
def test_a_grid_has_each_corner_and_no_point_twice(count, points):
    grid = np.array([[*weights.values()] for weights in weight_grid([*map(str, range(count))])])
    assert len(grid) == len(np.unique(grid, axis=0)) == points
    assert grid.sum(axis=1) == pytest.approx(1)
    assert (grid.max(axis=0) == 1).all()


def test_the_front_keeps_equals_and_drops_what_is_beaten_or_unknown():
    outcomes = [(1, 9), (4, 4), (4, 4 + 1e-14), (4, 5), (5, 5), (9, 1), (10, 1), (0, math.nan)]
    assert undominated(np.array(outcomes)).tolist() == [True, True, True, False, False, True, False, False]
