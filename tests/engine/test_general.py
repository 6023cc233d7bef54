"""The general path, against plain transformers with hand-placed hooks."""

import numpy as np
import pytest
import torch
from accelerate import dispatch_model

from steerproof.engine import abilities, growing_cache, stretch
from steerproof.engine.model import Model
from steerproof.engine.preflight import preflight
from steerproof.engine.rows import Continuation, Request, Sampling, Steer
from steerproof.errors import InputError
from tests.engine import shrunk, toys

LAYERS = range(toys.DEPTH)
FAMILIES = [
    *("gpt_oss", "gpt_neox", "falcon", "opt", "bloom", "phi", "cohere", "cohere2", "granite", "deepseek_v3", "gemma"),
    *("gptj", "gpt_neo", "gpt_bigcode", "mpt", "stablelm", "starcoder2", "olmoe", "glm4", "llama4_text", "mistral3"),
    *("mamba", "mamba2", "jamba", "lfm2"),  # state-space models, and hybrids
    *("minimax", "rwkv", "openai-gpt"),  # a cache that cannot drop rows, one that cannot batch them, and none
]


@pytest.fixture(autouse=True)
def _as_if_large(monkeypatch):
    """So that these small caches grow in place, and run out of room."""
    monkeypatch.setattr(growing_cache, "SMALL", {True: 1, False: 1})
    monkeypatch.setattr(growing_cache, "SPARE", 2)


def wrapped(family, **changes):
    return Model(shrunk.make_hf(family, **changes), toys.make_tokenizer(), general=True)


@pytest.fixture(scope="module")
def model():
    return wrapped("cohere2")


def assert_decodes_as_plain(model, requests, limit=5):
    answers = model.decode(requests, Sampling(limit, 0), capture=LAYERS).answers
    for request, answer in zip(requests, answers, strict=True):
        if model.network.able.caches:  # the hand-placed hook counts tokens, so it needs a `generate` with a cache
            assert answer.token_ids == toys.plain_generate(model, request, limit)
        assert answer.token_ids == toys.plain_pass(model, request, answer.token_ids)[0][:-1].argmax(1).tolist()
        toys.assert_matches_plain(model, request, answer.token_ids, answer)
    return answers


def assert_reads_as_plain(model, requests):
    given = [Continuation(request, tuple(range(20, 20 + n % 4))) for n, request in enumerate(requests)]
    for one, reading in zip(given, model.read(given, layers=LAYERS, logprob=True), strict=True):
        toys.assert_matches_plain(model, one.request, one.answer, reading)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_mixed_batch_equals_plain_transformers(family):
    model, requests = wrapped(family), toys.mixed_requests()[:4]
    assert_decodes_as_plain(model, requests, 4)
    assert_reads_as_plain(model, requests)
    model.check_unchanged()
    if family not in ("rwkv", "openai-gpt"):
        assert model.path.removesuffix(", with graphs").endswith("own forward pass")


@pytest.mark.parametrize("family", ["granite", "cohere2", "gpt_neox", "stablelm"])
def test_recorded_stretches_equal_plain_transformers(family, monkeypatch):
    """Past a sliding window, and with rows that leave in and between stretches. A CPU runs them without graphs."""
    monkeypatch.setattr(abilities, "RECORDED_ON", (toys.DEVICE,))
    monkeypatch.setattr(stretch, "STEPS", 4)
    model, requests, ended = wrapped(family), toys.mixed_requests(), []
    assert model.path.endswith("with graphs")
    end = stretch.Stretch.end
    monkeypatch.setattr(stretch.Stretch, "end", lambda self: ended.append(end(self)))
    model.hf_model.generation_config.eos_token_id = list(range(100, 120))
    answers = model.decode(requests, Sampling(14, 1), capture=LAYERS).answers
    assert ({answer.finish for answer in answers}, len(ended)) == ({"stop", "length"}, 3)
    for request, answer in zip(requests, answers, strict=True):
        toys.assert_matches_plain(model, request, answer.token_ids, answer)


def test_every_intervention_in_one_batch(model):
    requests = [*toys.every_intervention(), Request(toys.words(5, 0), steer=toys.EDIT)]
    assert_decodes_as_plain(model, requests)
    assert_reads_as_plain(model, requests)
    assert preflight(model, 0)


def test_rows_of_very_unlike_length_go_in_separate_waves_and_long_prompts_in_parts(model, monkeypatch):
    monkeypatch.setattr(model.network, "_pass_tokens", 128)
    steer = Steer(toys.vector(0), 1, "all")
    requests = [Request(toys.words(size, size), steer=each) for size in (1, 40, 400, 440) for each in (None, steer)]
    assert_decodes_as_plain(model, requests, 3)
    assert_reads_as_plain(model, requests * 3)


@pytest.mark.parametrize("family", ["gpt_oss", "minimax"])
def test_rows_that_stop_early_leave_the_others_as_they_were(family):
    hf, requests = shrunk.make_hf(family), [Request(toys.words(2 + n % 5, n)) for n in range(20)]
    whole = [answer.token_ids for answer in Model(hf, toys.make_tokenizer()).generate(requests, 9, 0)]
    hf.generation_config.eos_token_id = stops = [tokens[n] for n, tokens in enumerate(whole[:7]) if n < len(tokens)]
    answers = Model(hf, toys.make_tokenizer(), batch=18).generate(requests, 9, 0)
    for tokens, answer in zip(whole, answers, strict=True):
        assert answer.token_ids == tokens[: next((at for at, token in enumerate(tokens) if token in stops), 9)]


def test_a_prompt_of_one_token():
    model = Model(shrunk.make_hf("opt"), toys.make_tokenizer("{{ messages[0].content }}"))
    assert_decodes_as_plain(
        model, [Request("w9"), Request("w9 w10 w11"), Request("w12", steer=Steer(toys.vector(0), 1))]
    )


def test_it_draws_the_tuned_paths_samples_and_gives_its_measures():
    tuned, requests = toys.toy(), toys.mixed_requests()
    forced = Model(tuned.hf_model, toys.make_tokenizer(), general=True)
    given = [Continuation(request, (20, 30, 40)) for request in requests]
    prompts = [(1, *range(10, 60), last) for last in range(70, 75)] + [(1, 9)]

    def results(model):
        tokens = [answer.token_ids for answer in model.generate(requests, 6, 1.0)]
        drifts = [(reading.drift, reading.kl) for reading in model.read(given, drift=True)]
        return tokens, np.array(drifts), model.next_logprobs(prompts, [8, 9, 10])

    assert forced.path.startswith("general path, because it was asked for")
    for ours, expected in zip(results(forced), results(tuned), strict=True):
        assert ours == (expected if isinstance(ours, list) else pytest.approx(expected, abs=2e-4))


def test_replay_in_bf16_is_exact_with_capture():
    model = Model(shrunk.make_hf("gpt_oss", torch.bfloat16), toys.make_tokenizer(), batch=4)
    requests, sampling = toys.mixed_requests(), Sampling(12, 1.0)
    first = model.decode(requests, sampling)
    assert model.decode(requests[::-1], sampling, capture=LAYERS, shapes=first.shapes).answers == first.answers[::-1]
    assert model.path.removesuffix(", with graphs").endswith("own forward pass")


def test_a_long_row_does_not_change_how_a_short_one_is_turned():
    """LongRoPE has other factors past 16 tokens here. One row is below that, one above, and one passes it."""
    rope = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [4.0] * 4, "rope_theta": 1e4}
    model = wrapped("phi3", rope_parameters=rope, original_max_position_embeddings=16)
    requests = [Request(toys.words(size, size)) for size in (2, 10, 20, 20)]
    for request, answer in zip(requests, model.generate(requests, 6, 0), strict=True):
        tokens = answer.token_ids
        assert tokens == [toys.plain_pass(model, request, tokens[:count])[0][-1].argmax() for count in range(6)]
    assert_reads_as_plain(model, requests)
    model.check_unchanged()


def test_a_model_whose_padding_leaks_is_run_without_any():
    hf = shrunk.make_hf("phi")

    class Unmasked(type(hf)):
        def forward(self, input_ids, attention_mask=None, **inputs):
            return super().forward(input_ids, **inputs)

    hf.__class__ = Unmasked
    model = Model(hf, toys.make_tokenizer())
    assert "equal length" in model.path
    ours, masked = (each.generate(toys.mixed_requests(), 4, 0) for each in (model, wrapped("phi")))
    assert [answer.token_ids for answer in ours] == [answer.token_ids for answer in masked]
    assert_reads_as_plain(model, toys.mixed_requests())


@pytest.mark.parametrize(
    ("family", "changes", "message"),
    [
        ("bert", {"is_decoder": False}, "attends in both directions"),
        ("gemma3n_text", {}, "one state for each token"),
        ("xlnet", {}, "one state for each token"),
    ],
)
def test_a_model_that_cannot_be_steered_rightly_is_refused(family, changes, message):
    with pytest.raises(InputError, match=message):
        wrapped(family, **changes)


def test_the_users_model_is_left_as_it_was_and_dropout_is_off():
    hf = shrunk.make_hf("opt").train()
    answers = Model(hf, toys.make_tokenizer()).generate(toys.mixed_requests(), 4, 0)
    assert all(module.training and not module._forward_hooks for module in hf.modules())
    assert Model(hf.eval(), toys.make_tokenizer()).generate(toys.mixed_requests(), 4, 0) == answers


@pytest.mark.skipif(toys.DEVICE != "cuda", reason="needs a GPU")
def test_a_model_spread_over_two_devices():
    """The CPU stands in for a second card."""
    lower = ("model.embed_tokens", "model.rotary_emb", "model.layers.0", "model.layers.1")
    placed = dict.fromkeys(lower, 0) | dict.fromkeys(
        ("model.layers.2", "model.layers.3", "model.norm", "lm_head"), "cpu"
    )
    hf = dispatch_model(shrunk.make_hf("granite"), placed, main_device="cpu")
    spread, whole = (
        each.generate(toys.mixed_requests(), 4, 0) for each in (Model(hf, toys.make_tokenizer()), wrapped("granite"))
    )
    assert [answer.token_ids for answer in spread] == [answer.token_ids for answer in whole]
