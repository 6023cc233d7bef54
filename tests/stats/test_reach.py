import re

import pytest

import steerproof as sp
from steerproof.stats import permutation_check, reach


def flat(size, value=0.0):
    return sp.mean([value] * size, (-1, 1))


def figures(sentence):
    return [float(number) for number in re.findall(r"(?:over|under|from|to) (?:about )?(-?[\d.]*\d)", sentence)]


@pytest.mark.parametrize(("threshold", "needed"), [(0.10, 29), (0.15, 19), (0.20, 14)])
def test_a_design_too_small_says_what_it_needs(threshold, needed):
    small = reach(flat(needed - 1).within(threshold))
    assert not small.can_pass
    assert f"at least {needed}." in small.sentence
    assert reach(flat(needed).within(threshold)).can_pass


def test_four_tasks_cannot_show_a_majority():
    sentence = reach(sp.mean([0] * 4, (0, 1)).named("share", unit="task").above(0.5)).sentence
    assert sentence == "It cannot pass with 4 tasks: it needs at least 5."


@pytest.mark.parametrize(("rule", "inward"), [("above", 0.002), ("below", -0.002)])
def test_the_stated_best_estimate_is_the_edge_of_passing(rule, inward):
    best, typical, _ = figures(reach(getattr(flat(100), rule)(0.2)).sentence)
    assert getattr(flat(100, best + inward), rule)(0.2).verdict == "pass"
    assert getattr(flat(100, best - inward), rule)(0.2).verdict == "inconclusive"
    assert (typical - best) / inward > 10


def test_the_typical_spread_of_a_share_is_all_or_nothing():
    typical = figures(reach(sp.mean([0] * 100, (0, 1)).above(0.5)).sentence)[1]
    verdicts = [sp.mean([1] * ones + [0] * (100 - ones), (0, 1)).above(0.5).verdict for ones in range(101)]
    assert verdicts.index("pass") - 1 < 100 * typical <= verdicts.index("pass")


def test_within_states_a_range_or_that_there_is_none():
    least, most = figures(reach(flat(100).within(0.2)).sentence)[:2]
    assert least == -most
    assert [flat(100, most + step).within(0.2).verdict for step in (-0.002, 0.002)] == ["pass", "inconclusive"]
    assert "no estimate at a typical spread" in reach(flat(20).within(0.15)).sentence


def test_the_data_are_placeholders():
    assert reach(flat(50).above(0.2)) == reach(sp.mean([1, None] * 25, (-1, 1)).above(0.2))


def test_a_threshold_out_of_range_cannot_pass():
    assert not reach(flat(1000).above(15)).can_pass
    assert "at any size" in reach(flat(1000).within(0)).sentence


def test_unbounded_measures_and_facts():
    assert not reach(sp.mean([0] * 19).above(0)).can_pass
    assert "0.57 standard deviations" in reach(sp.mean([0] * 20).above(0)).sentence
    assert reach(sp.fact(True, "")) is None


def test_a_permutation_test_needs_enough_orders():
    def design(tasks, rows):
        return reach(permutation_check({task: [(0, 0)] * rows for task in range(tasks)}, seed=0))

    assert "at least 5" in design(4, 2).sentence
    assert design(5, 2).can_pass
    assert figures(design(4, 10).sentence) == [0.6]
