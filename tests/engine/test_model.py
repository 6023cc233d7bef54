"""Loading, bad input, faults and devices."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from accelerate import dispatch_model
from safetensors.torch import load_file, save_file

from steerproof.engine import hardware, loading, network, tuning
from steerproof.engine.batch import Batch, Cache, Segment
from steerproof.engine.model import Model
from steerproof.engine.network import Network, Pass
from steerproof.engine.preflight import preflight
from steerproof.engine.rows import Continuation, Request, Sampling, Steer
from steerproof.engine.steering import Steering
from steerproof.errors import InputError, RunStopped, SteerproofError
from tests.engine import toys

needs_gpu = pytest.mark.skipif(toys.DEVICE != "cuda", reason="needs a GPU")


def saved(folder, name="llama"):
    toys.make_hf(name).save_pretrained(folder)
    toys.make_tokenizer().save_pretrained(folder)
    return folder


def greedy(model):
    return [answer.token_ids for answer in model.generate(toys.mixed_requests(), 5, 0)]


@pytest.mark.parametrize("name", ["llama", "qwen3_5", "gemma3", "gemma4"])
def test_a_folder_loads_as_the_model_that_was_saved(name, tmp_path):
    model = Model.load(saved(tmp_path, name), "float32")
    assert (model.depth, model.width, model.token_text(10)) == (toys.DEPTH, toys.WIDTH, "w10")
    # AutoTokenizer gives a Qwen folder Qwen's rules, whatever was saved, so both get the same tokenizer.
    assert greedy(Model(model.hf_model, toys.make_tokenizer())) == greedy(toys.toy(name))


def test_a_checkpoint_that_lacks_a_weight_is_refused(tmp_path):
    weights = load_file(saved(tmp_path) / "model.safetensors")
    del weights["lm_head.weight"]
    save_file({name: weight.clone() for name, weight in weights.items()}, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match=r"lacks 1 .* lm_head.weight"):
        Model.load(tmp_path)


def test_a_cut_off_weights_file_is_refused(tmp_path):
    path = saved(tmp_path) / "model.safetensors"
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="Cannot load the model"):
        Model.load(tmp_path)


@pytest.mark.parametrize(("options", "message"), [({"dtype": "int4"}, "Unknown dtype"), ({"gpus": 99}, "gpus is 99")])
def test_bad_settings_are_refused(options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        Model.load(tmp_path, **options)


@pytest.mark.parametrize("name", ["qwen2", "qwen3_5_text"])
def test_the_users_model_is_left_as_it_was(name):
    hf, tokens = toys.make_hf(name), torch.arange(10, 20, device=toys.DEVICE)[None]
    before, config = hf(tokens).logits, hf.config.to_dict()
    first, second = Model(hf, toys.make_tokenizer()), Model(hf, toys.make_tokenizer())
    assert greedy(first) == greedy(second)
    preflight(first, 0)
    assert torch.equal(hf(tokens).logits, before)
    assert (hf.config.to_dict(), hf.config._attn_implementation) == (config, "sdpa")
    assert not any(module._forward_hooks or "forward" in vars(module) for module in hf.modules())


def test_dropout_is_off_although_the_users_model_is_in_training():
    assert greedy(Model(toys.make_hf("gpt2").train(), toys.make_tokenizer())) == greedy(toys.toy("gpt2"))


def test_a_tuned_path_that_breaks_gives_way_to_the_general_one_and_says_so(monkeypatch):
    expected = greedy(toys.toy())
    monkeypatch.setattr(network, "_run_block", lambda: None)  # as if transformers had changed how it calls a block
    with pytest.warns(UserWarning, match="general path, because the tuned one broke .TypeError"):
        model = Model(toys.make_hf(), toys.make_tokenizer())
    assert model.path.startswith("general path, because the tuned one broke")
    assert greedy(model) == expected


def test_long_rope_keeps_short_rows_on_the_tuned_path_and_turns_long_ones_as_transformers_does():
    factors = {"short_factor": [1.0, 1.5, 2.0, 2.5], "long_factor": [2.0, 4.0, 6.0, 8.0]}
    rope = {"rope_type": "longrope", "rope_theta": 1e4, "original_max_position_embeddings": 16} | factors
    hf = toys.make_hf("phi3", rope_parameters=rope, original_max_position_embeddings=16, sliding_window=None)
    model, short, long = Model(hf, toys.make_tokenizer()), Request(toys.words(4, 0)), Request(toys.words(30, 0))
    assert model.path.startswith("tuned")
    for requests in ([short, long], [short]):
        readings = model.read([Continuation(each, (9, 10)) for each in requests], layers=range(4), logprob=True)
        for request, reading in zip(requests, readings, strict=True):
            toys.assert_matches_plain(model, request, (9, 10), reading)


@pytest.mark.parametrize("obstacle", ["compiler", "card"])
def test_a_card_that_cannot_run_the_kernels_takes_the_plain_path(obstacle, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (7, 5) if obstacle == "card" else (9, 0))
    monkeypatch.setattr(hardware, "obstacle_to_triton", lambda: "Triton needs a C compiler")
    weight = SimpleNamespace(device=torch.device("cuda", 0), is_cuda=True)
    decoder = SimpleNamespace(parameters=lambda: [weight], modules=list, config=None)
    path = tuning.choose_path(decoder, SimpleNamespace(weight=weight))
    assert (path.description.startswith("plain path"), obstacle in path.description, path.graphs) == (True, True, True)


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        (Request("w9", steer=Steer(toys.vector(0), toys.DEPTH)), "Layer 4 is out of range"),
        (Request("w9", steer=Steer(toys.vector(0), -1)), "Layer -1 is out of range"),
        (Request("w9", steer=Steer(np.ones(5), 0)), "width 5"),
        (Request(toys.words(506, 0)), "too long.*510 tokens.*context of 512"),
        (Request("w9 " * 10**6), "too long.*3,000,000 characters"),
    ],
)
def test_a_bad_request_gets_one_clear_message(request_, message):
    model = toys.toy()
    for call in (model.check, model.generate):
        with pytest.raises(InputError, match=message):
            call([Request("w9"), request_], 3)
    with pytest.raises(InputError, match=message):
        model.read([Continuation(request_, (9, 9, 9))], logprob=True)


def test_bad_layers_tokens_and_shapes_are_refused():
    model, request = toys.toy(), Request("w9")
    with pytest.raises(InputError, match="Layer 9"):
        model.decode([request], Sampling(1, 0), capture=[9])
    with pytest.raises(InputError, match="not a generation's shapes"):
        model.decode([request], Sampling(1, 0), shapes={"slots": 0})
    with pytest.raises(InputError, match="outside the model's vocabulary"):
        model.read([Continuation(request, (toys.VOCABULARY,))], logprob=True)
    for prompts, candidates, message in (
        ([[9]], [-1], "vocabulary"),
        ([[]], [9], "one token"),
        ([[9]], [], "candidate"),
    ):
        with pytest.raises(InputError, match=message):
            model.next_logprobs(prompts, candidates)
    with pytest.raises(InputError, match=r"list of sp\.Request"):
        model.generate(["w9"])


def test_nan_is_an_error_and_never_text():
    hf, request = toys.make_hf(), Request("w9")
    hf.model.layers[1].mlp.down_proj.weight.data[0, 0] = torch.nan
    model = Model(hf, toys.make_tokenizer())
    with pytest.raises(SteerproofError, match="NaN or infinite logits"):
        model.generate([request], 3, 0)
    for wanted in ({"logprob": True}, {"layers": [2]}):
        with pytest.raises(SteerproofError, match="NaN or infinite"):
            model.read([Continuation(request, "w9")], **wanted)


def short_of_memory(monkeypatch, rows):
    """A model whose device fails on a pass over more than `rows` sequences, and the notes that it gives."""
    model, notes = Model(toys.make_hf(), toys.make_tokenizer()), []
    model.on_note, run = notes.append, model.network.run

    def cramped(work):
        if work.batch.by_segment.shape[1] > rows and not work.keys_only:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return run(work)

    monkeypatch.setattr(model.network, "run", cramped)
    return model, notes


def test_out_of_memory_halves_the_batch_and_says_so(monkeypatch):
    (model, notes), reports = short_of_memory(monkeypatch, rows=3), []
    generation = model.decode(toys.mixed_requests(), Sampling(5, 0), progress=reports.append)
    assert [answer.token_ids for answer in generation.answers] == greedy(toys.toy())
    assert (generation.shapes["slots"], sum(reports)) == (3, pytest.approx(7))
    assert len(notes) == 1
    assert "batch of 7 rows, so this shard goes on with 3" in notes[0]


def test_reading_survives_out_of_memory(monkeypatch):
    model, notes = short_of_memory(monkeypatch, rows=3)
    given = [Continuation(request, "w9 w10") for request in toys.mixed_requests()]
    expected = [reading.logprob for reading in toys.toy().read(given, logprob=True)]
    assert [reading.logprob for reading in model.read(given, logprob=True)] == pytest.approx(expected, abs=1e-4)
    assert len(notes) == 1


def test_out_of_memory_with_one_row_stops_the_run(monkeypatch):
    with pytest.raises(RunStopped, match="one row at a time"):
        short_of_memory(monkeypatch, rows=0)[0].generate(toys.mixed_requests(), 2, 0)


def test_several_cards_are_asked_for_in_balance(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: type("Card", (), {"total_memory": 9}))
    assert loading.placement(2) == {"device_map": "balanced", "max_memory": {0: 9, 1: 9}}


def test_each_vector_sits_on_its_blocks_device():
    """The meta device stands in for a second card: it computes nothing, but refuses another device's tensors."""
    hf, devices = toys.make_hf(device="cpu"), []
    hf.model.layers[3].to("meta")
    spread = Network(hf)
    spread.decoder.layers[3].self_attn.forward = lambda hidden_states, **_: (hidden_states.repeat(1, 1, 2), None)
    steering = Steering([(Steer(toys.vector(0), 1),), (Steer(toys.vector(1), 3),)], spread.devices)
    batch = Batch.of([Segment(np.array([5, 6]), np.arange(2), np.array([1, 2]))], Cache(2, 2), spread.device)
    with torch.inference_mode():
        spread.run(Pass(batch, steering, lambda _, hidden: devices.append(hidden.device.type), last_layer=3))
    assert devices == ["cpu", "cpu", "cpu", "meta"]
    assert spread.path == "plain path, because the model is spread over 2 devices"


@needs_gpu
def test_a_model_spread_over_two_devices_gives_the_same_answers():
    """The CPU stands in for a second card."""
    upper = ("model.layers.2", "model.layers.3", "model.norm", "lm_head")
    lower = ("model.embed_tokens", "model.rotary_emb", "model.layers.0", "model.layers.1")
    placed = dict.fromkeys(lower, 0) | dict.fromkeys(upper, "cpu")
    model = Model(dispatch_model(toys.make_hf(), placed, main_device="cpu"), toys.make_tokenizer())
    assert "2 devices" in model.path
    assert greedy(model) == greedy(toys.toy())
    preflight(model, 0)


@needs_gpu
@pytest.mark.parametrize("name", ["llama", "qwen3_moe"])
def test_every_kind_of_steer_stays_inside_the_graph(name, monkeypatch):
    model, replays, replay = toys.toy(name, torch.bfloat16), [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(replay(graph)))
    model.generate(toys.mixed_requests() + toys.every_intervention(), 6, 0)
    assert len(replays) == (4 if "graphs" in model.path else 5)  # or else sampling alone is recorded, a step sooner


@needs_gpu
def test_the_header_names_the_path():
    assert toys.toy("qwen3_5").path.startswith("tuned CUDA path")
    assert "graphs" not in toys.toy("mixtral").path
    assert ("graphs" in toys.toy("mixtral", torch.bfloat16).path) == (torch.cuda.get_device_capability()[0] in (9, 10))


def test_a_shard_holds_fewer_rows_of_very_long_answers():
    assert toys.toy().shard_rows(32) > toys.toy().shard_rows(10**9) >= 1
