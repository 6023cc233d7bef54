import gc
import json
import weakref
from dataclasses import astuple, replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from steerproof.engine import pages
from steerproof.engine.batch import Cache
from steerproof.engine.decode import Decoder
from steerproof.engine.model import Model
from steerproof.engine.rows import Continuation, Request, Sampling, Steer
from tests.engine import toys

quick = settings(derandomize=True, database=None, deadline=None, max_examples=15)
seeds = st.integers(0, 2**63)
layers, positions = st.integers(0, toys.DEPTH - 1), st.sampled_from(["answer", "context", "all"])
# Few distinct texts, so that rows often share a prompt or the start of one.
texts = st.builds(toys.words, st.integers(1, 12), st.integers(0, 2))
steers = st.builds(Steer, st.builds(toys.vector, st.integers(0, 3)), layers, positions, st.booleans())
batches = st.lists(st.builds(Request, texts, st.none() | texts, st.none() | steers, seeds), min_size=1, max_size=6)


def tokens(answers):
    return [answer.token_ids for answer in answers]


def talkative(name, dtype=torch.float32, batch=None):
    """One token in ten stops, so rows end at different steps and slots are filled again mid-flight."""
    hf = toys.make_hf(name, dtype)
    hf.generation_config.eos_token_id = list(range(100, 130))
    return Model(hf, toys.make_tokenizer(), batch)


@quick
@given(batches, layers, positions, st.sampled_from([0, 1]))
def test_a_zero_vector_equals_no_steering(requests, layer, position, temperature):
    plain = [replace(request, steer=None) for request in requests]
    zero = [replace(request, steer=Steer(np.zeros(toys.WIDTH), layer, position)) for request in requests]
    assert tokens(toys.toy().generate(zero, 5, temperature)) == tokens(toys.toy().generate(plain, 5, temperature))


@quick
@given(batches, st.data())
def test_the_order_of_requests_changes_nothing_even_in_bf16(requests, data):
    model = toys.toy("llama", torch.bfloat16)
    order = data.draw(st.permutations(range(len(requests))))
    answers = tokens(model.generate(requests, 5, 1))
    assert tokens(model.generate([requests[index] for index in order], 5, 1)) == [answers[index] for index in order]


@pytest.mark.parametrize("name", ["llama", "qwen3_5_text", "gemma3_text"])
def test_a_slot_that_is_used_again_carries_nothing_over(name):
    model, requests = talkative(name, batch=3), toys.mixed_requests() * 2
    shapes = {"slots": 3, "pass_tokens": 8, "prompt_places": 1, "prompt_states": 2}  # so prompts are evicted too
    answers = model.decode(requests, Sampling(10, 1), capture=range(toys.DEPTH), shapes=shapes).answers
    assert {answer.finish for answer in answers} == {"stop", "length"}
    for request, answer in zip(requests[:7], answers[:7], strict=True):
        assert answer.token_ids == model.generate([request], 10, 1)[0].token_ids
    for request, answer in zip(requests, answers, strict=True):
        toys.assert_matches_plain(model, request, answer.token_ids, answer)


@pytest.mark.parametrize("lead", [0, 1])
@pytest.mark.parametrize("name", ["llama", "qwen3_5_text"])
def test_rows_that_wait_for_pages_or_run_past_their_stop_give_the_same_answers(name, lead, monkeypatch):
    """As on a GPU, where the host queues a step before it has seen the last one's tokens."""
    model, requests = talkative(name), toys.mixed_requests() + toys.every_intervention()
    expected, waited = model.decode(requests, Sampling(11, 1), capture=[1, 3]).answers, []
    grant = pages.Pages.grant
    monkeypatch.setattr(pages, "PAGE", 2)
    monkeypatch.setattr(pages, "GUARANTEED", 1)
    monkeypatch.setattr(pages.Pages, "grant", lambda *args: (waited.append(~(may := grant(*args))), may)[1])
    monkeypatch.setattr(Decoder, "lead", lead)
    shapes = {"slots": 6, "pass_tokens": 16, "prompt_places": 200, "prompt_states": 6, "answer_pages": 11}
    answers = model.decode(requests, Sampling(11, 1), capture=[1, 3], shapes=shapes).answers
    assert np.concatenate(waited).any()
    assert {answer.finish for answer in answers} == {"stop", "length"}
    assert tokens(answers) == tokens(expected)
    for ours, theirs in zip(answers, expected, strict=True):
        np.testing.assert_allclose(astuple(ours.states), astuple(theirs.states), atol=2e-3)


@pytest.mark.parametrize("name", ["qwen2", "qwen3_5_text"])
def test_shapes_repeat_bf16_answers_bit_for_bit_with_capture_on(name):
    requests = [replace(request, seed=seed) for seed, request in enumerate(toys.mixed_requests() * 4)]
    first = talkative(name, torch.bfloat16, batch=19).decode(requests, Sampling(12, 1))
    saved = json.loads(json.dumps(first.shapes))
    again = talkative(name, torch.bfloat16).decode(requests, Sampling(12, 1), capture=[3, 0], shapes=saved)
    assert again == first
    assert again.answers[0].states.answer.shape == (2, toys.WIDTH)


def test_the_checkpoints_stop_tokens_count_and_its_sampling_settings_do_not():
    request = Request(toys.words(3, 0))
    [free] = toys.toy().generate([request], 6, 1)
    hf = toys.make_hf()
    hf.generation_config.update(do_sample=True, top_k=1, repetition_penalty=9.0, eos_token_id=free.token_ids[3])
    [cut] = Model(hf, toys.make_tokenizer()).generate([request], 6, 1)
    assert (free.finish, cut.finish, cut.token_ids) == ("length", "stop", free.token_ids[:3])


def test_an_answer_may_be_empty():
    request, hf = Request(toys.words(3, 0)), toys.make_hf()
    hf.generation_config.eos_token_id = toys.toy().generate([request], 1, 0)[0].token_ids
    [answer] = Model(hf, toys.make_tokenizer()).decode([request], Sampling(4, 0), capture=[1]).answers
    assert (answer.text, answer.token_ids, answer.finish, answer.logprob) == ("", [], "stop", 0)
    assert answer.states.prompt.any()
    assert not answer.states.answer.any()


@pytest.mark.parametrize("name", ["llama", "qwen3_5_text"])
def test_a_prompt_of_one_token_and_one_of_hundreds(name):
    model = Model(toys.toy(name).hf_model, toys.make_tokenizer("{{ messages[0].content }}"))
    requests = [Request(toys.words(count, 0), steer=Steer(toys.vector(0), 1)) for count in (1, 300)]
    assert tokens(model.generate(requests, 4, 0)) == [toys.plain_generate(model, request, 4) for request in requests]


def test_a_conversation_and_a_prefill_are_the_prompt_for_positions_too():
    turns = [{"role": role, "content": toys.words(3, n)} for n, role in enumerate(["user", "assistant", "user"])]
    request = Request(turns, "w9", Steer(toys.vector(0), 1, slice(-1, 2)), prefill="w10 w11")
    [answer] = toys.toy().decode([request], Sampling(5, 0), capture=range(toys.DEPTH)).answers
    assert answer.token_ids == toys.plain_generate(toys.toy(), request, 5)
    toys.assert_matches_plain(toys.toy(), request, answer.token_ids, answer)


def test_an_answer_that_ends_inside_its_thought_says_so():
    model = Model(toys.toy().hf_model, toys.make_tokenizer(toys.TEMPLATE + " <think>"))
    [answer] = model.generate([Request("w9", thinking=True)], 3, 0)
    assert (answer.text, answer.finish, len(answer.thought.split())) == ("", "thinking", 3)


def test_progress_adds_up_to_the_rows():
    reports = []
    talkative("llama", batch=3).decode(toys.mixed_requests(), Sampling(8, 1), progress=reports.append)
    assert min(reports) > 0
    assert sum(reports) == pytest.approx(7)


@pytest.mark.parametrize("general", [False, True])
def test_a_shards_cache_is_freed_at_once(general, monkeypatch):
    """It may fill most of a card, so the next shard cannot wait for the garbage collector."""
    model, caches, extend = (
        Model(toys.make_hf(), toys.make_tokenizer(), general=general),
        weakref.WeakSet(),
        Cache.extend,
    )
    monkeypatch.setattr(Cache, "extend", lambda cache, *sizes: (caches.add(cache), extend(cache, *sizes))[1])
    gc.disable()
    try:
        model.decode(toys.mixed_requests(), Sampling(4, 1), capture=[1], unsteered_too=True)
        model.read([Continuation(request, "w9 w10") for request in toys.mixed_requests()], layers=[1], drift=True)
        assert not caches
    finally:
        gc.enable()


def test_no_requests_give_no_answers():
    assert toys.toy().generate([], 4, 0) == []


@pytest.mark.parametrize("rows", [1, 5, 10, 40])
def test_one_thread_gives_the_same_bits_as_two(rows):
    """A serial run and xdist's workers have different numbers of threads, and must fit the same directions."""
    model, threads, runs = toys.toy(), torch.get_num_threads(), []
    requests = [Request(toys.words(3 + n % 7, n % 9), seed=n) for n in range(rows)]
    try:
        for count in (1, 2):
            torch.set_num_threads(count)
            results = model.decode(requests, Sampling(2, 1), capture=[3]).answers
            results += model.read([Continuation(request, "w9 w10") for request in requests], layers=[3], logprob=True)
            runs.append([(result.logprob, result.states.answer.tobytes()) for result in results])
    finally:
        torch.set_num_threads(threads)
    assert runs[0] == runs[1]
