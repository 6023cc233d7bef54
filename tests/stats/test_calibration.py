"""A short, seeded run of the calibration benchmark."""

import numpy as np
import pytest
from scipy import stats

from benchmarks import calibration_claims as claims
from benchmarks import calibration_intervals as intervals


@pytest.fixture
def random():
    return np.random.default_rng(0)


def check_error_rates(rows, trials):
    """No row, nor all of them together, may be further over 5% than chance would put it once in a thousand."""
    for column in ("false pass", "false fail"):
        errors = [round(row[column] * trials) for row in rows]
        assert max(errors) <= stats.binom.isf(0.001, trials, 0.05)
        assert sum(errors) <= stats.binom.isf(0.001, trials * len(rows), 0.05)


def test_zeros_and_ones_keep_the_promise_exactly():
    for row in intervals.exact((4, 10, 20, 50)):
        assert 0.04 < row["above: worst false pass"] <= 0.05
        assert 0.04 < row["above: worst false fail"] <= 0.05


def test_only_a_narrow_within_fails_too_often():
    wide, *_, narrow = (row["worst false fail"] for row in intervals.narrow_within((11, 30, 50)))
    assert wide <= 0.05 < narrow <= 0.1


def test_single_checks_keep_the_promise_where_the_usual_intervals_do_not(random):
    rows = list(intervals.bounded(random, (10, 100), 200))
    check_error_rates(rows, 200)
    for method in ("bootstrap", "t"):
        assert max(row[f"{method} f. pass"] for row in rows) > 0.3
    assert max(row["power"] for row in rows) > 0.9


def test_whole_claims_keep_the_promise(random):
    rows = list(claims.whole_claims(random, (200,), 60))
    check_error_rates(rows, 60)
    assert min(row["power"] for row in rows) > 0.6


def test_confirming_more_cells_misses_fewer(random):
    for row in list(claims.unseen(random, 400))[:2]:
        assert row["unseen by the confirmed cells"] < row["unseen by the strongest cell alone"]


def test_the_unbounded_interval_survives_skew_but_not_rare_outliers(random):
    rows = {row["measure"]: row for row in intervals.unbounded(random, (20,), 500)}
    check_error_rates([rows["normal"], rows["lognormal, sigma 1"]], 500)
    assert rows["lognormal, sigma 1"]["t f. fail"] > 0.1
    assert rows["normal, 1% at +100"]["false fail"] > 0.5


def test_the_permutation_test_keeps_its_size(random):
    rows = list(claims.permutation(random, (4,), 160))
    check_error_rates(rows, 160)
    assert rows[0]["power"] > 0.6
