"""Each interval against an independent computation."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats
from scipy.interpolate import BSpline

import steerproof as sp


def exact_mass(knots, point):
    """P(Dirichlet mean <= point) in rational arithmetic, by racing the exponentials on each side of the point."""
    gaps = [Fraction(knot) - Fraction(point) for knot in knots]
    above = [gap for gap in gaps if gap > 0]
    chances = [Fraction(1)] + [Fraction(0)] * len(above)
    for below in (-gap for gap in gaps if gap < 0):
        for index, gap in enumerate(above, 1):
            chances[index] = (below * chances[index - 1] + gap * chances[index]) / (below + gap)
    return float(chances[-1])


@pytest.mark.parametrize("size", [1, 2, 3, 10, 100, 3000, 100_000])
def test_zeros_and_ones_give_clopper_pearson(size):
    for ones in {1, size // 3 + 1, size}:
        effect = sp.mean([1] * ones + [0] * (size - ones), (0, 1))
        for checks in (1, 10):
            wide, tail = effect.widened(checks), 0.05 / checks
            assert stats.beta.cdf(wide.low, ones, size - ones + 1) == pytest.approx(tail, abs=1e-6)
            if ones < size:
                assert stats.beta.sf(wide.high, ones + 1, size - ones) == pytest.approx(tail, abs=1e-6)


@pytest.mark.parametrize("size", [2, 20, 150])
def test_the_bound_is_a_quantile_of_the_spline(size):
    scores = np.random.default_rng(size).beta(0.5, 2, size)
    knots = np.sort(np.append(scores, 0))
    spline = BSpline.basis_element(knots)
    low = sp.mean(scores, (0, 1)).low
    assert spline.integrate(0, low) / spline.integrate(0, knots[-1]) == pytest.approx(0.05, abs=1e-8)


clusters = st.tuples(
    st.sampled_from([0, 1e-9, 0.1, 0.5, 0.99]), st.sampled_from([0, 1e-15, 1e-8, 1e-3]), st.integers(1, 9)
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(clusters, min_size=1, max_size=3))
def test_ties_and_near_ties_against_rational_arithmetic(groups):
    scores = [centre + gap * step for centre, gap, size in groups for step in range(size)]
    effect = sp.mean(scores, (0, 1))
    assert exact_mass([*scores, 1], effect.high) == pytest.approx(0.95, abs=1e-7)
    if max(scores) > 0:
        assert exact_mass([*scores, 0], effect.low) == pytest.approx(0.05, abs=1e-7)
    else:
        assert effect.low == 0


def test_many_distinct_scores_approach_the_normal_interval():
    scores = np.random.default_rng(0).random(100_000)
    effect, margin = sp.mean(scores, (0, 1)), 1.645 * stats.sem(scores)
    assert (effect.estimate - effect.low, effect.high - effect.estimate) == pytest.approx((margin, margin), rel=0.01)


def test_many_nearly_equal_scores_behave_as_equal_ones():
    size = 20_000
    effect = sp.mean(0.3 + 1e-12 * np.random.default_rng(0).random(size), (0, 1))
    gap = 1 - 0.05 ** (1 / size)
    assert (0.3 - effect.low, effect.high - 0.3) == pytest.approx((0.3 * gap, 0.7 * gap), rel=1e-5)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.floats(0, 1), min_size=1, max_size=30))
def test_the_interval_holds_the_estimate_and_follows_the_scale(scores):
    effect = sp.mean(scores, (0, 1))
    assert 0 <= effect.low <= effect.estimate <= effect.high <= 1
    scaled = sp.mean([100 * score - 20 for score in reversed(scores)], (-20, 80))
    assert (scaled.low, scaled.high) == pytest.approx((100 * effect.low - 20, 100 * effect.high - 20), abs=1e-6)


@pytest.mark.parametrize("sign", [1, -1])
def test_unbounded_joins_t_and_hall(sign):
    values = sign * np.random.default_rng(0).lognormal(size=25)
    skew, critical = stats.skew(values) / 5, stats.t.ppf(0.99, 24)

    def hall(target):
        return optimize.brentq(lambda t: t + skew * t**2 / 3 + skew**2 * t**3 / 27 + skew / 6 - target, -99, 99)

    ends = values.mean() - stats.sem(values) * np.array([critical, -critical, hall(critical), hall(-critical)])
    effect = sp.mean(values)
    assert (effect.low, effect.high) == pytest.approx((ends.min(), ends.max()))
    assert effect.approximate
    assert effect.widened(3).low < effect.low


@pytest.mark.parametrize(
    ("values", "move"), [(range(19), "at least 20"), ([3.0] * 50, "same value"), ([0.1 + 0.2, 0.3] * 25, "same value")]
)
def test_unbounded_needs_twenty_questions_that_vary(values, move):
    effect = sp.mean(values)
    check = effect.above(-1000)
    assert (effect.low, effect.high) == (-math.inf, math.inf)
    assert (check.verdict, check.gate) == ("inconclusive", "sample_size")
    assert move in check.next_move
