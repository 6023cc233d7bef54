"""Two single-threaded workers against one, on one heavy claim: python -m benchmarks.workers"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CLAIM = """
import steerproof as sp

def test_heavy(claim, steer_cells):
    (cell,) = steer_cells.using(samples=10)([sp.Cell("plain")], QUESTIONS, lambda question, answer: 1, (0, 1))
    claim.that(cell.mean().above(0.5))

QUESTIONS = [f"Give me tip number {number} for a tidy home." for number in range(100)]
"""


def run(*arguments):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "test_heavy.py").write_text(CLAIM)
        command = [
            sys.executable,
            "-m",
            "pytest",
            "--steer-profile=laptop",
            "--steer-set=judge.kind=keywords",
            *arguments,
        ]
        began = time.perf_counter()
        subprocess.run(command, cwd=folder, env=os.environ | {"OMP_NUM_THREADS": "1"}, capture_output=True, check=True)
        return time.perf_counter() - began, Path(folder, "reports/latest/answers.jsonl").read_text()


if __name__ == "__main__":
    (one, alone), (two, shared) = run(), run("-n", "2")
    print(
        f"1,000 answers: one worker {one:.0f} s, two {two:.0f} s, ratio {two / one:.2f}. Same text: {alone == shared}"
    )
