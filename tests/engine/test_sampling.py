import numpy as np
import pytest
import torch
from scipy import stats

from steerproof.engine.rows import Request
from steerproof.engine.sampling import sample, stream_key
from tests.engine import toys

DRAWS = 20_000


def draw(logits, temperature, seeds, steps):
    keys = torch.tensor([stream_key(seed) for seed in seeds], device=toys.DEVICE)
    rows = logits.to(toys.DEVICE).repeat(len(keys), 1)
    return sample(rows, temperature, keys, torch.tensor(steps).to(keys), toys.toy().network.block_mass).cpu()


def fit(tokens, probabilities):
    """A chi-squared test's p-value, with the rarest tokens pooled."""
    counts, expected = np.bincount(tokens, minlength=len(probabilities)), len(tokens) * probabilities.numpy()
    rare = expected <= max(5, expected.min())
    return stats.chisquare(*([*part[~rare], part[rare].sum()] for part in (counts, expected))).pvalue


@pytest.mark.parametrize("temperature", [0.6, 1, 1.7])
@pytest.mark.parametrize("along", ["seeds", "steps"])
def test_tokens_follow_the_softmax(temperature, along):
    logits = torch.randn(700, generator=torch.Generator().manual_seed(0)) + torch.linspace(0, 2, 700)
    rising, fixed = list(range(DRAWS)), [0] * DRAWS
    tokens, logprobs = draw(logits, temperature, *((rising, fixed) if along == "seeds" else (fixed, rising)))
    assert fit(tokens.long(), (logits.double() / temperature).softmax(0)) > 0.001
    assert fit(tokens.long(), (logits.double() / (1.3 * temperature)).softmax(0)) < 0.001
    torch.testing.assert_close(logprobs, logits.log_softmax(0)[tokens.long()])


def test_first_tokens_follow_the_models_distribution():
    model, prompt = toys.toy(), toys.words(3, 0)
    answers = model.generate([Request(prompt, seed=seed) for seed in range(3000)], 1, 0.7)
    with torch.no_grad():
        logits = model.hf_model(torch.tensor([toys.plain_prompt(model, Request(prompt))], device=toys.DEVICE)).logits
    tokens = [(answer.token_ids or [toys.EOS])[0] for answer in answers]
    assert fit(tokens, (logits[0, -1].cpu().double() / 0.7).softmax(0)) > 0.001


@pytest.mark.parametrize("temperature", [0, 1e-300, 1])
def test_a_forbidden_block_is_never_drawn(temperature):
    logits = torch.full((700,), -torch.inf)
    logits[699] = -50
    assert draw(logits, temperature, range(9), [0] * 9).tolist() == [[699] * 9, [0] * 9]


def test_greedy_takes_the_first_of_equals_as_argmax_does():
    logits = torch.zeros(700)
    logits[[300, 301, 600]] = 1
    assert draw(logits, 0, [0], [0])[0].item() == 300


@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
@pytest.mark.parametrize("temperature", [0, 1])
def test_one_bad_logit_shows_in_the_log_probability(bad, temperature):
    logits = torch.zeros(700)
    logits[400] = bad
    assert not draw(logits, temperature, [0], [0])[1].isfinite()
