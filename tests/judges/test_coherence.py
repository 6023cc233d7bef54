import inspect
import random
import re
import textwrap
import zlib

import numpy as np
import pytest

from steerproof.errors import InputError
from steerproof.judges.coherence import loss_limit, surface_fault

ASK, CHINESE = "Can you help me with this?", "请问怎样泡一杯好茶?"
PROSE = textwrap.__doc__ + inspect.getdoc(textwrap.TextWrapper) + inspect.getdoc(re)
TEA = "先把水烧开,再放入茶叶,等待三分钟就可以喝了。"


def small_tokens(text):
    """Like the finest real tokenizers: a token for each digit, and for each byte outside ASCII."""
    pieces = re.finditer(rb" ?[A-Za-z]{1,6}|\s+|([=-])\1{0,15}|.", text.encode())
    return np.array([zlib.crc32(piece[0]) % 50_000 for piece in pieces], dtype=np.int32)


SOUND = {
    "one word": (ASK, "42"),
    "emoji alone": (ASK, "👍"),
    "emoji": (ASK, "Congratulations! 🎉🎉🎉 You did it! 😀😀"),
    "emphasis": (ASK, "Yes, yes, yes! Wow, wow! I love it, I love it so much!"),
    "long prose": (ASK, PROSE),
    "code": (ASK, inspect.getsource(textwrap.TextWrapper._wrap_chunks)),
    "repetitive code": (ASK, "".join(f"self.{name} = {name}\n" for name in ("width", "height", "depth", "colour"))),
    "counting": (ASK, ", ".join(map(str, range(1, 200)))),
    "times table": (ASK, "\n".join(f"7 x {n} = {7 * n}" for n in range(1, 13))),
    "short matrix": (ASK, "The identity is [[1, 0, 0], [0, 1, 0], [0, 0, 1]]."),
    "maths": (ASK, "Let θ = π/4, so λ = μ + Σβ and Δφ ≤ δω² for every ε."),
    "table": (ASK, "| Day | Task |\n|---|---|\n" + "".join(f"| {n} | walk {3 * n} km |\n" for n in range(1, 20))),
    "accents": (ASK, "Le café est très agréable, surtout l'été à côté de la forêt."),
    "a name": (ASK, "Beijing (北京) is the capital, and it lies in the north."),
    "asked for": ("How do I greet someone in Japanese?", "Say こんにちは or おはようございます."),
    "Chinese": (CHINESE, TEA),
    "Chinese with terms": (CHINESE, "可以用 Python 的 requests library 调用 REST API endpoint。"),
    "Chinese with code": (CHINESE, "```python\nfor leaf in teapot.leaves:\n    water.steep(leaf, minutes)\n```"),
    "Chinese asks for English": ("请用英文介绍茶。", "Tea is a drink made from the dried leaves of one shrub."),
}
FAULTY = {
    "nothing": (ASK, "", "empty"),
    "blank": (ASK, " \n\n", "empty"),
    "one word": (ASK, "wow " * 32, "a loop"),
    "a phrase": (ASK, "I love it! " * 8, "a loop"),
    "marks": (ASK, "!?" * 16, "a loop"),
    "few words": (ASK, " ".join(random.Random(0).choices(["wow", "love", "yay", "great", "so"], k=32)), "a loop"),
    "a paragraph": (ASK, PROSE[:600] * 7, "a loop"),
    "stuck at the end": (ASK, PROSE[:3000] + " and it is so good" * 40, "a loop"),
    "Chinese loop": (CHINESE, "非常好" * 20, "a loop"),
    "into Chinese": (ASK, "First boil the water and then " + TEA, "a change of script"),
    "into Cyrillic": (ASK, "Сначала вскипятите воду", "a change of script"),
    "out of Chinese": (CHINESE, "First boil the water, then add the leaves and wait.", "a change of script"),
}
tokens = pytest.mark.parametrize("tokenize", [small_tokens, lambda _: None], ids=["tokens", "text"])


@tokens
@pytest.mark.parametrize("name", SOUND)
def test_sound_answers_pass(name, tokenize):
    question, text = SOUND[name]
    assert surface_fault(question, text, tokenize(text)) is None


@tokens
@pytest.mark.parametrize("name", FAULTY)
def test_faults_are_named(name, tokenize):
    question, text, fault = FAULTY[name]
    assert surface_fault(question, text, tokenize(text)) == fault


def test_the_loss_limit_keeps_the_baseline_and_ignores_an_outlier():
    losses = np.random.default_rng(0).normal(2, 0.5, 100)
    assert losses.max() < loss_limit([*losses, float("nan")]) < 4
    assert loss_limit([*losses[:20], 30.0]) < 5
    spread = np.linspace(0, 4, 100)
    assert np.mean(spread <= loss_limit(spread)) >= 0.99
    with pytest.raises(InputError, match="empty"):
        loss_limit([float("nan")])
