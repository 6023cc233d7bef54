"""Twelve cells of 40 answers of 32 tokens on a real model, against one hooked `generate` a cell."""

import argparse

from benchmarks import hooked
from benchmarks.random_models import open_model, random_steer
from steerproof.engine.rows import Request

LAPTOP_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CELLS, TOKENS = 12, 32
OPENINGS = ("How should I think about", "What do people get wrong about", "Tell me about", "Is it worth my time to try")
TOPICS = ("keeping bees", "a night train to Vienna", "learning the cello at forty", "sourdough", "running in winter")
QUESTIONS = [f"{opening} {topic}?" for opening in OPENINGS for topic in TOPICS]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=LAPTOP_MODEL)
    parser.add_argument("--sample", type=int, default=CELLS, metavar="CELLS", help="time only so many for the baseline")
    options = parser.parse_args()
    model = open_model(options.model)
    steers = [random_steer(model, cell) for cell in range(CELLS)]
    cells = [[Request(q, None, steer, seed) for seed, q in enumerate(QUESTIONS * 2)] for steer in steers]
    model.generate(cells[0][:2], 2)
    hooked.generate(model, cells[0][:2], 2)
    answers = []
    ours = hooked.timed(lambda: answers.extend(model.generate([r for cell in cells for r in cell], TOKENS, 1.0)))
    sample = cells[: options.sample]
    theirs = sum(hooked.timed(hooked.generate, model, cell, TOKENS) for cell in sample) * CELLS / len(sample)
    tokens = sum(len(answer.token_ids) for answer in answers)
    print(f"{model.path}: {ours:.1f} s for {tokens:,} tokens, {tokens / ours:.0f} a second")
    print(f"one hooked generate a cell ({len(sample)} of {CELLS} timed): {theirs:.1f} s, {theirs / ours:.2f}x")


if __name__ == "__main__":
    main()
