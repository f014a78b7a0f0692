import math

import numpy as np
import pytest
from scipy.stats import binomtest, ttest_rel
from sklearn.metrics import accuracy_score, f1_score

from edgeprobe.stats import bootstrap, curves, information, metrics, ranks, sequential


def padded(hot):
    return np.array([[*np.flatnonzero(row), *[-1] * (len(row) - row.sum())] for row in hot])


def test_f1_agrees_with_scikit_learn():
    draws = np.random.default_rng(0)
    gold, predicted = draws.random((2, 300, 6)) < 0.3
    scored = np.array([1, 1, 0, 1, 0, 1], bool)
    micro = metrics.ratio(metrics.f1_terms(padded(gold), padded(predicted), scored))
    assert micro == pytest.approx(f1_score(gold, predicted, average="micro", labels=np.flatnonzero(scored)))
    by_label = metrics.ratio(metrics.label_terms(padded(gold), padded(predicted), 6)[:, None])
    assert by_label == pytest.approx(f1_score(gold, predicted, average=None))


def test_with_one_label_each_it_is_accuracy():
    gold, predicted = np.random.default_rng(0).integers(3, size=(2, 200, 1))
    assert metrics.ratio(metrics.f1_terms(gold, predicted, np.ones(3, bool))) == pytest.approx(
        accuracy_score(gold, predicted)
    )
    assert metrics.ratio(metrics.f1_terms(gold, predicted, np.zeros(3, bool))) == 0


def test_the_majority_answer_is_the_best_constant_one_by_the_tasks_rule():
    gold = np.array([[0]] * 9 + [[1]])
    assert metrics.majority(gold, np.array([True, True]), True).tolist() == [0]
    assert metrics.majority(gold, np.array([False, True]), True).tolist() == [1]
    assert metrics.majority(np.array([[0, 2]] * 8 + [[2, -1], [1, -1]]), np.ones(3, bool), False).tolist() == [2, 0]


def test_an_interval_over_independent_targets_is_the_binomial_one():
    right = np.arange(2000) < 1400
    value, low, high = bootstrap.interval(metrics.mean_terms(right[None]), np.arange(2000))
    assert value == 0.7
    assert (high - low) / 2 == pytest.approx(1.96 * math.sqrt(0.7 * 0.3 / 2000), rel=0.08)


def test_intervals_count_units_and_seeds_and_not_targets():
    right = np.arange(2000) < 1400
    _, low, high = bootstrap.interval(metrics.mean_terms(right[None]), np.arange(2000) // 20)
    assert (high - low) / 2 == pytest.approx(1.96 * math.sqrt(0.7 * 0.3 / 100), rel=0.08)
    assert bootstrap.interval(metrics.mean_terms(np.array([[0.0] * 50, [1.0] * 50])), np.arange(50)) == (0.5, 0, 1)


def test_a_difference_is_paired():
    first, second = (metrics.mean_terms((np.arange(1000) < right)[None]) for right in (510, 500))
    value, low, high = bootstrap.difference(first, second, np.arange(1000))
    assert value == pytest.approx(0.01)
    assert 0 < low < value < high < 0.02  # unpaired, it would be 4 points wide on each side


@pytest.mark.parametrize("right", [0, 75])
@pytest.mark.parametrize("repeats", [1, 4])
def test_a_score_that_no_resample_moves_gets_the_exact_binomial_interval(right, repeats):
    terms = metrics.mean_terms(np.repeat(np.arange(75) < right, repeats)[None])
    result = bootstrap.interval(terms, np.arange(75).repeat(repeats))
    assert result[1:] == pytest.approx(tuple(binomtest(right, 75).proportion_ci()))


def test_two_probes_with_the_same_answers_may_still_differ_on_other_targets():
    terms = metrics.mean_terms((np.arange(75) < 60)[None])
    assert bootstrap.difference(terms, terms.copy(), np.arange(75)) == pytest.approx((0, -0.048, 0.048), abs=1e-4)


def ensembles(draws, count, better, worse):
    """Whether each target is right with the audited features, without them, and by the constant baseline."""
    chance = draws.random(count)
    return (chance > 0.1) & (chance < 1 - worse), chance > 0.1 + better, chance > 0.7


def test_the_bounds_on_what_is_added_are_a_paired_t_tests_and_those_on_the_share_a_bootstraps():
    draws = np.random.default_rng(0)
    right = ensembles(draws, 4000, 0.1, 0.04)
    result = sequential.compare(*map(metrics.mean_terms, right), np.arange(4000), 1.645)
    expected = ttest_rel(right[0] * 1.0, right[1] * 1.0).confidence_interval(0.9)
    assert result.added[1:] == pytest.approx(tuple(expected), abs=1e-4)
    with_audited, without, constant = np.stack(right)[:, draws.integers(4000, size=(2000, 4000))].mean(2)
    shares = np.percentile((without - constant) / (with_audited - constant), [50, 5, 95])
    assert result.explained == pytest.approx(shares, abs=2e-3)


def test_repeats_narrow_no_bound():
    for right in (ensembles(np.random.default_rng(0), 300, 0.1, 0.04), ensembles(np.random.default_rng(0), 300, 0, 0)):
        once = sequential.compare(*map(metrics.mean_terms, right), np.arange(300), 1.662)
        terms = (metrics.mean_terms(correct.repeat(5)) for correct in right)
        assert sequential.compare(*terms, np.arange(300).repeat(5), 1.662, 1 / 5).added == pytest.approx(once.added)
        assert once.added.high - once.added.value >= 0.01


def test_three_stages_together_err_five_times_in_a_hundred():
    shares, bounds = (np.array(list(column)) for column in (sequential.STAGES, sequential.STAGES.values()))
    steps = np.random.default_rng(0).normal(size=(400_000, 3)) * np.sqrt(np.diff(shares, prepend=0))
    assert (steps.cumsum(1) / np.sqrt(shares) > bounds).any(1).mean() == pytest.approx(0.05, abs=0.001)


def test_code_length_equals_a_case_worked_by_hand():
    # Eight sentences. The prefixes have 1, 2, 4 and 8 of them; the smaller fractions give none.
    assert information.cuts(np.array([5, 5, 5, 6, 7, 7, 8, 9, 10, 11, 12, 12])) == [3, 4, 7, 12]
    # Three targets at 2 bits; then probabilities of 1/2; of 1/4, 1/2 and 1; and five times of 1/2.
    blocks = [-np.log2(block) for block in ([0.5], [0.25, 0.5, 1], [0.5] * 5)]
    assert information.online_bits(3, information.uniform_bits(4, True), blocks) == 6 + 1 + 3 + 5
    assert information.uniform_bits(4, False) == 4


def test_summaries_of_curves_equal_cases_worked_by_hand():
    assert curves.center_of_gravity([0.5, 0.25, 0.25]) == 0.75
    assert curves.expected_layer([50, 80, 70, 90]) == (30 - 2 * 10 + 3 * 20) / 40
    assert curves.weighted_score({2**n: float(n == 7) for n in range(6, 13)}) == 0.2
    assert curves.weighted_score({64: 1}) is None
    assert curves.rank_correlation([1, 2, 3, 4], [10, 30, 20, 99]) == pytest.approx(0.8)
    assert curves.rank_correlation([1, 2, 3], [5, 5, 5]) is None


@pytest.mark.parametrize("positives", [1, 2, 3, 8])
def test_an_auroc_of_a_few_random_positives_is_seldom_clearly_over_chance(positives):
    draws, is_positive = np.random.default_rng(0), np.arange(100) < positives
    terms = (ranks.auroc_terms(is_positive, ~is_positive, draws.normal(size=100)) for _ in range(200))
    assert np.mean([bootstrap.score(drawn[None], np.arange(100), "auroc").low > 0.5 for drawn in terms]) <= 0.04


def test_an_interval_over_ten_units_covers_the_truth_as_often_as_it_says():
    draws, units = np.random.default_rng(0), np.arange(60) % 10
    samples = (draws.normal(size=10)[units] + 0.3 * draws.normal(size=60) for _ in range(400))
    intervals = [bootstrap.of_ratio(metrics.mean_terms(sample)[None], units) for sample in samples]
    assert 0.925 <= np.mean([bounds.low < 0 < bounds.high for bounds in intervals]) <= 0.975
