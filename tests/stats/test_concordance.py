import itertools
import math

import numpy as np
import pytest
from scipy import stats

import steerproof as sp
from steerproof.errors import InputError
from steerproof.stats import concordance, correlations, decide, permutation_check


def linked(tasks, slope, noise=0.0, seed=0):
    random = np.random.default_rng(seed)
    return {task: [(x, slope * x + noise * random.normal()) for x in random.normal(size=10)] for task in range(tasks)}


def test_concordance_is_gaffke_over_each_tasks_share():
    tasks = {
        "all": [(1, 1), (2, 5), (3, 6)],
        "tied": [(1, 1), (1, 2), (2, 2)],
        "none": [(1, 9), (2, 0)],
        "one": [(1, 1)],
    }
    effect, expected = concordance(tasks), sp.mean([1, 2 / 3, 0], (0, 1))
    assert (effect.estimate, effect.low, effect.high) == pytest.approx((expected.estimate, expected.low, expected.high))
    assert effect.questions == 3


def test_a_pair_with_an_unscored_row_could_go_either_way():
    effect = concordance({"a": [(1, 1), (2, 2), (3, None)], "b": [(1, None), (2, 1)]})
    assert (effect.estimate, effect.unscored) == (1, 2)
    assert (effect.low, effect.high) == pytest.approx((sp.mean([1 / 3, 0], (0, 1)).low, 1))


@pytest.mark.parametrize("tasks", [4, 40])
def test_scores_that_follow_pass_and_reversed_ones_fail(tasks):
    check = permutation_check(linked(tasks, 1, noise=0.5), seed=0)
    assert (check.verdict, check.rule, check.threshold, check.method) == ("pass", "above", 0.5, "permutation")
    assert check.effect.estimate == concordance(linked(tasks, 1, noise=0.5)).estimate
    assert permutation_check(linked(tasks, -1, noise=0.5), seed=0).verdict == "fail"


def test_differences_between_tasks_count_for_nothing():
    tasks = {task: [(10 * task + row, task) for row in range(5)] for task in range(20)}
    check = permutation_check(tasks, seed=0)
    assert (check.verdict, check.gate, check.effect.estimate) == ("inconclusive", "precision", 0.5)
    assert "No practical number of tasks" in check.next_move


def test_p_values_match_full_enumeration_under_ties():
    x, y = [1, 2, 2, 3, 4, 5], [0, 1, 0, 0, 1, 1]

    def balance(y):
        return sum(np.sign(x[a] - x[b]) * np.sign(y[a] - y[b]) for a, b in itertools.combinations(range(6), 2))

    balances = np.array([balance(order) for order in itertools.permutations(y)])
    shuffled = permutation_check({"task": list(zip(x, y, strict=True))}, seed=0).shuffled
    exact = (np.mean(balances >= balance(y)), np.mean(balances <= balance(y)))
    assert (shuffled.p_above, shuffled.p_below) == pytest.approx(exact, abs=0.03)


def test_the_seed_matters_and_the_order_of_the_input_does_not():
    tasks = linked(4, 0.1, noise=1)
    backwards = {task: tasks[task][::-1] for task in reversed(tasks)}
    assert permutation_check(tasks, 1) == permutation_check(backwards, 1) != permutation_check(tasks, 2)


def test_widening_divides_the_tail():
    check = permutation_check({task: [(0, 1), (1, 0)] for task in range(5)}, seed=0)  # p = 1/32
    decision = decide([check, sp.fact(True, ""), sp.fact(True, "")])
    assert (check.verdict, decision.verdict, decision.gate) == ("fail", "inconclusive", "precision")
    assert decision.checks[0].verdict == "inconclusive"
    assert "About 6 tasks" in decision.next_move


def test_unscored_rows_never_lower_a_p_value():
    tasks = linked(4, 0.5, noise=1)
    gapped = {task: [(rows[0][0], None), *rows[1:]] for task, rows in tasks.items()}
    bound = permutation_check(gapped, seed=0).shuffled
    for fill in (lambda x: 99 * x, lambda x: -99 * x, lambda x: 0):
        filled = {task: [(x, fill(x) if y is None else y) for x, y in rows] for task, rows in gapped.items()}
        shuffled = permutation_check(filled, seed=0).shuffled
        assert shuffled.p_above <= bound.p_above
        assert shuffled.p_below <= bound.p_below


@pytest.mark.parametrize("scored", [0, 5])
def test_many_unscored_rows_end_at_judge_coverage(scored):
    tasks = {task: [(row, row if row < scored else None) for row in range(10)] for task in range(4)}
    check = permutation_check(tasks, seed=0)
    assert (check.verdict, check.gate, decide([check]).gate) == ("inconclusive", "judge_coverage", "judge_coverage")


def test_naming_keeps_the_verdict_and_the_unit():
    check = permutation_check(linked(4, 1), seed=0).named("success", ["blue"])
    assert (check.verdict, check.label, check.effect.cells, check.effect.unit) == ("pass", "success", ("blue",), "task")


def test_correlations():
    x, y = [1, 2, 2, 4, 9, 3], [1, 3, 3, 2, 8, 8]
    expected = (stats.pearsonr(x, y).statistic, stats.spearmanr(x, y).statistic)
    assert correlations([*x, 7], [*y, None]) == pytest.approx(expected)
    assert correlations([], []) == correlations([1], [2]) == correlations([1, 2, 3], [5, 5, 5]) == (None, None)
    with pytest.raises(InputError, match="one y for each x"):
        correlations([1], [1, 2])


@pytest.mark.parametrize(
    ("tasks", "message"),
    [
        ({"a": [(1, 1)]}, "No task has two rows"),
        ({"a": [(1, 1), (None, 2)]}, "Task 'a' has the row"),
        ({"a": [(1, 1), (2, math.nan)]}, "Task 'a' has the row"),
        ({"a": [1, 2]}, "two finite numbers"),
        ({"a": [(1, 1)] * 501}, "the limit is 500"),
        ([(1, 1), (2, 2)], "Give the tasks as"),
    ],
)
def test_bad_tasks(tasks, message):
    with pytest.raises(InputError, match=message):
        concordance(tasks)
