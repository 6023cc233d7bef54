"""How often are verdicts wrong? Simulates claims whose truth is known: python -m benchmarks.calibration"""

import argparse
import math
import time

import numpy as np
from tabulate import tabulate

from benchmarks import calibration_claims as claims
from benchmarks import calibration_intervals as intervals

SIZES = (4, 10, 20, 50, 200)


def tables(trials, seed):
    """Each table's title and rows. A row is a dict, and every float in it is a share of trials."""
    random = np.random.default_rng(seed)
    yield "One check on bounded scores", intervals.bounded(random, SIZES, trials)
    yield "All-or-nothing scores, summed exactly", intervals.exact(SIZES)
    yield "The same under `within`, at every size from 4 to 200", intervals.narrow_within(range(4, 201))
    yield f"Whole claims ({trials // 2} trials)", claims.whole_claims(random, (4, 20, 100, 200), trials // 2)
    yield f"An active cell that is not confirmed ({2 * trials} trials)", claims.unseen(random, 2 * trials)
    yield f"Unbounded measures ({2 * trials} trials)", intervals.unbounded(random, (20, 200), 2 * trials)
    yield "Permutation test", claims.permutation(random, (4, 12), trials)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000, help="simulated claims a row")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    error = 100 * math.sqrt(0.05 * 0.95 / options.trials)
    print(f"Rates in percent of {options.trials} trials; at 5% their standard error is {error:.1f}.")
    for title, rows in tables(options.trials, options.seed):
        shown = [{key: 100 * rate if isinstance(rate, float) else rate for key, rate in row.items()} for row in rows]
        print(f"\n{title}\n\n{tabulate(shown, headers='keys', tablefmt='github', floatfmt='.1f')}", flush=True)
    print(f"\n{time.process_time():.0f} s of CPU time")


if __name__ == "__main__":
    main()
