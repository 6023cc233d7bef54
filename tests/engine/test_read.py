from collections import Counter

import numpy as np
import pytest

from steerproof.engine.model import Model
from steerproof.engine.rows import Continuation, Request, Steer
from steerproof.errors import InputError
from tests.engine import toys


@pytest.fixture
def counted():
    """A model, and the tokens that each block's MLP has seen."""
    hf, seen = toys.make_hf(), Counter()
    model = Model(hf, toys.make_tokenizer())
    model.read([Continuation(Request("w9"), "w9")], logprob=True)
    for layer, block in enumerate(hf.model.layers):
        block.mlp.register_forward_hook(lambda _, __, out, layer=layer: seen.update({layer: out.shape[1]}))
    return model, seen


def test_a_prompt_runs_once_and_an_answer_once_below_its_steering(counted):
    model, seen = counted
    prompt, steers = toys.words(20, 0), [Steer(toys.vector(seed), 1) for seed in range(3)]
    given = [Continuation(Request(prompt, steer=steer), toys.words(5, n)) for steer in steers for n in range(4)]
    model.read(given, logprob=True)
    prefix = len(toys.plain_prompt(model, Request(prompt))) - 1
    assert [seen[layer] - prefix for layer in range(4)] == [4 * 5, 4 * 5, 3 * 4 * 5, 3 * 4 * 5]


def test_a_shared_system_prompt_runs_once(counted):
    model, seen = counted
    model.read([Continuation(Request(f"w{n}", toys.words(100, 0)), "w9") for n in range(10, 20)], logprob=True)
    assert seen[0] < 100 + 10 * 5


def test_reading_states_stops_after_the_deepest_layer(counted):
    model, seen = counted
    request = Request(toys.words(4, 0))
    [reading] = model.read([Continuation(request, (10, 11))], layers=[1, 0])
    assert (set(seen), reading.logprob) == ({0, 1}, None)
    np.testing.assert_allclose(reading.states.answer, toys.plain_read(model, request, (10, 11))[2][[1, 0]], atol=1e-4)


def test_logits_are_never_held_for_every_position(monkeypatch):
    hf, rows = toys.make_hf(), []
    model = Model(hf, toys.make_tokenizer())
    given = [Continuation(request, toys.words(n, n)) for n, request in enumerate(toys.mixed_requests())]
    expected = [toys.plain_read(model, one.request, model.encode_answer(one.answer))[0] for one in given]
    monkeypatch.setattr(type(model.network), "logit_rows", 4)
    hf.lm_head.register_forward_hook(lambda _, __, out: rows.append(len(out)))
    assert [reading.logprob for reading in model.read(given, logprob=True)] == pytest.approx(expected, abs=1e-4)
    assert (max(rows), sum(rows)) == (4, sum(range(7)))


@pytest.mark.parametrize("name", ["llama", "qwen3_5_text"])
def test_many_passes_give_what_one_row_gives(name):
    model, reports = toys.toy(name), []
    given = [Continuation(request, toys.words(200, n)) for n, request in enumerate(toys.mixed_requests() * 2)]
    readings = model.read(given, layers=range(toys.DEPTH), logprob=True, progress=reports.append)
    assert len(reports) > 1
    assert sum(reports) == len(given)
    for one, reading in list(zip(given, readings, strict=True))[::3]:
        toys.assert_matches_plain(model, one.request, model.encode_answer(one.answer), reading)


def test_empty_answers_and_no_answers_are_legal():
    assert toys.toy().read([Continuation(Request("w9"), "")], logprob=True)[0].logprob == 0
    assert toys.toy().read([], logprob=True) == []


def test_asking_for_nothing_is_an_error():
    with pytest.raises(InputError, match="nothing to read"):
        toys.toy().read([Continuation(Request("w9"), "w9")])
