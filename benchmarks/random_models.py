"""Random weights in the shapes of real models. They show speed and parity, and nothing about behaviour."""

import itertools
import string
from typing import Any

import numpy as np
import torch
from tokenizers import pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, Qwen2Tokenizer

from steerproof.engine.model import Model
from steerproof.engine.rows import Steer

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
SPECIAL = ["<unk>", "<end>", "<system>", "<user>", "<assistant>"]
TEMPLATE = "{% for m in messages %}<{{ m.role }}>{{ m.content }}<end>{% endfor %}<assistant>"
TEMPLATE_TOKENS, FIRST_WORD = 3, 937


def dimensions(width: int, inner: int, depth: int, heads: int, key_heads: int, vocabulary: int) -> dict[str, int]:
    return {
        "hidden_size": width,
        "intermediate_size": inner,
        "num_hidden_layers": depth,
        "num_attention_heads": heads,
        "num_key_value_heads": key_heads,
        "max_position_embeddings": 32768,
        "vocab_size": vocabulary,
    }


SHAPES: dict[str, dict[str, Any]] = {
    "7b": {"model_type": "qwen2", "rope_parameters": {"rope_type": "default", "rope_theta": 1e6}}
    | dimensions(3584, 18944, 28, 28, 4, 152064),
    "27b": {
        "model_type": "qwen3_5_text",
        "head_dim": 256,
        "linear_num_key_heads": 16,
        "linear_num_value_heads": 48,
        "rope_parameters": {"rope_type": "default", "rope_theta": 1e7, "partial_rotary_factor": 0.25},
    }
    | dimensions(5120, 17408, 64, 24, 4, 248320),
    "1.5b": {"model_type": "qwen2"} | dimensions(1536, 8960, 28, 12, 2, 151936),
    "llama-8b": {"model_type": "llama"} | dimensions(4096, 14336, 32, 32, 8, 128256),
    "gemma2-9b": {"model_type": "gemma2", "head_dim": 256} | dimensions(3584, 14336, 42, 16, 8, 256000),
    "gemma3-12b": {"model_type": "gemma3_text", "head_dim": 256, "sliding_window": 1024}
    | dimensions(3840, 15360, 48, 16, 8, 262208),
    "phi3-4b": {"model_type": "phi3"} | dimensions(3072, 8192, 32, 32, 32, 32064),
    "30b-a3b": {"model_type": "qwen3_moe", "head_dim": 128, "num_experts": 128, "moe_intermediate_size": 768}
    | dimensions(2048, 6144, 48, 32, 4, 151936),
    # For trying a benchmark without a GPU.
    "toy": {"model_type": "qwen2"} | dimensions(32, 32, 2, 4, 2, 2000),
}


def random_weights(shape: str, dtype: torch.dtype = torch.bfloat16, **changes: int) -> Any:
    config = AutoConfig.for_model(**SHAPES[shape] | changes, eos_token_id=1, pad_token_id=0, tie_word_embeddings=False)
    torch.manual_seed(0)
    with torch.device(DEVICE):
        return AutoModelForCausalLM.from_config(config, dtype=dtype).eval()


def word_tokenizer(size: int) -> Any:
    """Bytes and pairs of letters, to spell any text, and from FIRST_WORD on the shortest strings of letters as words.

    It is a byte-level BPE because AutoTokenizer reads any Qwen folder's tokenizer as one.
    """
    letters = string.ascii_lowercase
    pairs = list(itertools.product(letters, repeat=2))
    pieces = [*SPECIAL, *sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, pairs)]
    runs = itertools.chain.from_iterable(itertools.product(letters, repeat=length) for length in itertools.count(1))
    words = ["Ġ" + "".join(run) for run in itertools.islice(runs, size - len(pieces))]
    vocabulary = {piece: index for index, piece in enumerate(pieces + words)}
    merges = [(word[:-1], word[-1]) for word in words] + pairs
    return Qwen2Tokenizer(
        vocabulary, merges, unk_token="<unk>", eos_token="<end>", pad_token="<unk>",
        extra_special_tokens=SPECIAL[2:], chat_template=TEMPLATE,
    )  # fmt: skip


def open_model(name: str) -> Model:
    """A shape, or any name that Model.load takes."""
    if name not in SHAPES:
        return Model.load(name)
    return Model(random_weights(name), word_tokenizer(SHAPES[name]["vocab_size"]))


def without_stop_tokens(model: Model) -> Model:
    """Every answer then runs to its limit, in the engine as in the baseline."""
    model.hf_model.generation_config.eos_token_id = model.tokenizer.eos_token = None
    return model


def random_prompts(model: Model, count: int, tokens: int = 64) -> list[str]:
    """For the word tokenizer: `tokens` long inside the template, and sharing nothing else."""
    ids = np.random.default_rng(count).integers(FIRST_WORD, model.network.vocabulary, (count, tokens - TEMPLATE_TOKENS))
    return model.tokenizer.batch_decode(ids.tolist())


def random_steer(model: Model, seed: int, layer: int | None = None) -> Steer:
    """At a layer from a half to three quarters of the depth, as in a sweep, unless one is given."""
    rng = np.random.default_rng(seed)
    usual = round(model.depth * (0.5, 0.64, 0.71)[seed % 3])
    return Steer(0.1 * rng.standard_normal(model.width), usual if layer is None else layer)


def answer_lengths(count: int, seed: int, median: int = 200, cap: int = 1024) -> np.ndarray:
    return np.random.default_rng(seed).lognormal(np.log(median), 0.7, count).round().clip(1, cap).astype(int)
