from dataclasses import replace

import numpy as np
import pytest
import torch

from steerproof.engine import pages, unsteered
from steerproof.engine.decode import Decoder
from steerproof.engine.model import Model
from steerproof.engine.preflight import preflight
from steerproof.engine.rows import Request, Sampling, Steer
from tests.engine import toys
from tests.engine.test_decode import talkative

REQUESTS = toys.mixed_requests() + toys.every_intervention()
LATE = {1, 3, 4, 6, 8, 11}  # steered from the last prompt token on, or later


def assert_scored_as_plain(model, requests, generation):
    for index, logprob in generation.unsteered.items():
        expected = toys.plain_read(model, replace(requests[index], steer=None), generation.answers[index].token_ids)[0]
        np.testing.assert_allclose(logprob, expected, atol=2e-4)


@pytest.mark.parametrize("name", toys.ARCHITECTURES)
def test_scores_are_those_of_plain_transformers_with_no_steering(name):
    model = toys.toy(name)
    generation = model.decode(REQUESTS, Sampling(8, 1), unsteered_too=True)
    answered = {index for index in LATE if generation.answers[index].token_ids}
    has_no_shortcut = name.startswith("qwen3_5") or name == "gemma4_text"
    assert set(generation.unsteered) == (set() if has_no_shortcut else answered)
    assert_scored_as_plain(model, REQUESTS, generation)


@pytest.mark.parametrize("lead", [0, 1])
def test_they_hold_when_pages_and_prompts_are_written_over(lead, monkeypatch):
    monkeypatch.setattr(pages, "PAGE", 2)
    monkeypatch.setattr(pages, "GUARANTEED", 1)
    monkeypatch.setattr(Decoder, "lead", lead)
    model = talkative("gemma3_text")
    requests = [Request(toys.words(9, n // 2), steer=Steer(toys.vector(n), n % 4), seed=n) for n in range(24)]
    shapes = {"slots": 4, "pass_tokens": 16, "prompt_places": 30, "prompt_states": 1, "answer_pages": 11}
    generation = model.decode(requests, Sampling(11, 1), shapes=shapes, unsteered_too=True)
    assert len(generation.unsteered) == sum(bool(answer.token_ids) for answer in generation.answers) > 15
    assert_scored_as_plain(model, requests, generation)


def test_scoring_changes_no_bit_of_a_replay():
    model = talkative("qwen2", torch.bfloat16, batch=5)
    first = model.decode(REQUESTS, Sampling(12, 1), unsteered_too=True)
    assert first.unsteered
    assert model.decode(REQUESTS, Sampling(12, 1), capture=[1], shapes=first.shapes) == first


def test_preflight_sees_a_wrong_score(monkeypatch):
    model, lowest = Model(toys.make_hf(), toys.make_tokenizer()), unsteered.Unsteered._lowest_layer
    monkeypatch.setattr(unsteered.Unsteered, "_lowest_layer", lambda *given: lowest(*given) + 1)
    assert any("general path" in line and "unsteered loss" in line for line in preflight(model, 0))
