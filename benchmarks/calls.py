"""Whole `generate` calls on each path, against hooked `generate` in plain transformers: the best of a few tries."""

import argparse
import os
from functools import partial
from unittest.mock import patch

from benchmarks import hooked
from benchmarks.random_models import open_model, random_prompts, random_steer, without_stop_tokens
from steerproof.engine.model import Model
from steerproof.engine.rows import Request

PATHS = ("tuned", "plain", "general")


def on_path(model: Model, path: str) -> Model:
    with patch.dict(os.environ, {"CC": "no compiler"} if path == "plain" else {}):
        return Model(model.hf_model, model.tokenizer, general=path == "general")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a name, or a shape of random weights such as 7b")
    parser.add_argument("sizes", nargs="+", metavar="ROWSxPROMPTxANSWER")
    parser.add_argument("--paths", nargs="+", choices=PATHS, default=PATHS)
    parser.add_argument("--tries", type=int, default=3)
    options = parser.parse_args()
    opened = without_stop_tokens(open_model(options.model))
    models = {path: on_path(opened, path) for path in options.paths}
    print(*(model.path for model in models.values()), sep="\n")
    for size in options.sizes:
        rows, prompt, answer = map(int, size.split("x"))
        steer = random_steer(opened, 0)
        requests = [Request(text, None, steer, seed) for seed, text in enumerate(random_prompts(opened, rows, prompt))]
        calls = [partial(hooked.generate, opened), *(model.generate for model in models.values())]
        theirs, *ours = (min(hooked.timed(call, requests, answer) for _ in range(options.tries)) for call in calls)
        ratios = (f"{path} {theirs / seconds:.2f}x" for path, seconds in zip(models, ours, strict=True))
        print(f"{size}: transformers {theirs:.3f} s", *ratios, sep="; ", flush=True)


if __name__ == "__main__":
    main()
