from dataclasses import replace

import numpy as np
import pytest
import torch

from steerproof.engine import steering
from steerproof.engine.model import Model
from steerproof.engine.preflight import STEERS, draw_cases, preflight
from steerproof.engine.rows import Edit
from steerproof.engine.steering import Steering
from steerproof.errors import InputError, RunStopped
from tests.engine import toys

DTYPES = [torch.float32, torch.bfloat16]
apply, codes, settings = Steering.apply, Steering.codes, steering._settings


def clipped(low, high):
    """Each token gets the steering of the nearest position in this range."""
    return lambda self, steers, start, stop: codes(self, steers, -999, 999)[
        np.arange(start, stop).clip(low, high) + 999
    ]


def without(**changes):
    return lambda steer: settings(
        replace(steer, **{name: new for name, new in changes.items() if getattr(steer, name)})
    )


FAULTS = {
    "the hook never fires": ("apply", lambda self, layer, hidden, *_: hidden, "arrives whole"),
    "one layer late": ("apply", lambda self, layer, *rest: apply(self, layer - 1, *rest), "arrives whole"),
    "one layer early": ("apply", lambda self, layer, *rest: apply(self, layer + 1, *rest), "arrives whole"),
    "four fifths arrive": ("apply", lambda s, layer, h, b, *_: h.lerp(apply(s, layer, h, b), 0.8), "arrives whole"),
    "one token late": ("codes", lambda s, steers, start, stop: codes(s, steers, start - 1, stop - 1), "arrives whole"),
    "context goes on": ("codes", clipped(-999, 0), "arrives"),
    "prompt steered too": ("codes", clipped(0, 998), "plain"),
    "rows leak": ("apply", lambda s, layer, h, b, *_: apply(s, layer, h, b) + h.roll(1, 1), "zero|arrives|alone"),
    "zero is not nothing": ("apply", lambda s, layer, h, b, *_: apply(s, layer, h, b) + (b.codes > 0)[:, None], "zero"),
    "ablation removes nothing": ("_settings", without(ablate=0), "arrives whole.*ablated over"),
    "the cap is open": ("_settings", without(cap=(None, 1e9)), "arrives whole.*capped"),
    "the norm is not kept": ("_settings", without(keep_norm=False), "arrives whole.*norm kept"),
}


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("name", ["llama", "gpt2", "qwen3_5", "gemma3_text"])
def test_a_sound_engine_passes(name, dtype):
    model = toys.toy(name, dtype)
    assert len(preflight(model, len(name), [toys.EDIT])) == 4
    assert model.path.startswith("tuned")


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_stops_the_run(fault, dtype, monkeypatch):
    """Both paths share the steering, so the general one is no way out."""
    name, broken, message = FAULTS[fault]
    monkeypatch.setattr(Steering if hasattr(Steering, name) else steering, name, broken)
    with pytest.raises(RunStopped, match=f"Preflight failed.*({message}).*general path"):
        preflight(Model(toys.toy("llama", dtype).hf_model, toys.make_tokenizer()), 0)


@pytest.mark.parametrize(("broken", "why"), [(torch.zeros_like, "plain forward pass"), (None, "raised TypeError")])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_a_fault_in_the_tuned_path_alone_moves_the_model_to_the_general_one(dtype, broken, why):
    model = Model(toys.make_hf(dtype=dtype), toys.make_tokenizer())
    model.network.decoder.layers[2].post_attention_layernorm.forward = broken
    assert any("moved to the slower general path" in line and why in line for line in preflight(model, 0))
    assert model.path.startswith("general path, because the tuned one failed preflight")


def test_the_runs_own_edits_are_tried():
    with pytest.raises(InputError, match="mixes tokens"):
        preflight(toys.toy(), 0, [Edit(lambda states: states - states.mean(0), 1, key="centred")])


def test_cases_follow_the_seed():
    assert draw_cases(STEERS, 30, 1, 9) == draw_cases(STEERS, 30, 1, 9) != draw_cases(STEERS, 30, 2, 9)
