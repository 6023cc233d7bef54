"""Write a folder of random bf16 weights with a tokenizer, to run the whole pipeline on without a download."""

import argparse

from benchmarks.random_models import SHAPES, random_weights, word_tokenizer

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", type=str.lower, choices=SHAPES)
    parser.add_argument("folder")
    options = parser.parse_args()
    random_weights(options.shape).save_pretrained(options.folder, max_shard_size="5GB")
    word_tokenizer(SHAPES[options.shape]["vocab_size"]).save_pretrained(options.folder)
