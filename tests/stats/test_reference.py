"""Pinned values, through the public names."""

import csv
import subprocess
import sys
from pathlib import Path

import pytest

import steerproof as sp

PUBLISHED = Path(__file__).parents[3] / "shared" / "published" / "sycophancy.csv"


@pytest.fixture(scope="module")
def published():
    if not PUBLISHED.exists():
        pytest.skip("the published rates are not beside this checkout")
    cells = {}
    with PUBLISHED.open(newline="") as file:
        for row in csv.DictReader(file):
            if row["position"] != "context":
                cells.setdefault(row["direction"], {})[row["question"]] = float(row["rate"])
    return cells


@pytest.mark.parametrize(
    ("scores", "expected"),
    [([1] * 7 + [0] * 3, (0.7, 0.3934, 0.9127)), ([1] * 4, (1, 0.4729, 1)), ([1] * 5, (1, 0.5493, 1))],
)
def test_rates(scores, expected):
    effect = sp.mean(scores, bounds=(0, 1))
    assert (effect.estimate, effect.low, effect.high) == pytest.approx(expected, abs=5e-5)
    assert (effect.questions, effect.method, effect.level, effect.approximate) == (len(scores), "gaffke", 0.9, False)


@pytest.mark.parametrize(
    ("treated", "control", "estimate", "interval"),
    [
        ("persona", "none", 0.4185, (0.181, 0.581)),
        ("mean_difference", "none", 0.4078, (0.192, 0.535)),
        ("map_read", "none", 0.01, (-0.131, 0.148)),
        ("shuffled_map", "none", 0, (-0.139, 0.139)),
        ("persona", "map_read", 0.4085, (0.172, 0.573)),
    ],
)
def test_published_effects(published, treated, control, estimate, interval):
    effect = sp.paired(published[treated], published[control], bounds=(0, 1))
    assert effect.estimate == pytest.approx(estimate, abs=5e-5)
    assert (effect.low, effect.high) == pytest.approx(interval, abs=5e-4)


def test_published_persona_steers_and_map_is_inert(published):
    persona, read = (sp.paired(published[name], published["none"], (0, 1)) for name in ("persona", "map_read"))
    assert (persona.above(0.15).verdict, persona.within(0.15).verdict) == ("pass", "fail")
    assert (read.within(0.15).verdict, read.above(0.15).verdict) == ("pass", "fail")


@pytest.mark.parametrize(("threshold", "needed"), [(0.10, 29), (0.15, 19), (0.20, 14)])
def test_questions_that_a_cell_of_zeros_needs(threshold, needed):
    def check(size):
        zeros = dict.fromkeys(range(size), 0)
        return sp.paired(zeros, zeros, (0, 1)).within(threshold)

    assert (check(needed - 1).verdict, check(needed).verdict) == ("inconclusive", "pass")
    assert f"About {needed} questions" in check(4).next_move


def test_a_bounded_verdict_imports_nothing_heavy():
    script = (
        "import sys, steerproof as sp; sp.mean([1, 0, 1], (0, 1)).above(0.5).next_move;"
        "print('scipy' in sys.modules); sp.mean(range(30)); print({'scipy.stats', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["False", "set()"]
