import subprocess
import sys

import pytest
import torch

from steerproof.engine.model import Model
from steerproof.engine.preflight import draw_cases, preflight
from steerproof.engine.steering import Reach, Steering
from steerproof.errors import RunStopped
from tests.engine import toys

DTYPES = [torch.float32, torch.bfloat16]
apply, reach = Steering.apply, Steering.reach

FAULTS = {
    "the hook never fires": ("apply", lambda self, layer, hidden, batch: hidden, "arrives whole"),
    "one layer late": ("apply", lambda self, layer, *rest: apply(self, layer - 1, *rest), "arrives whole"),
    "one layer early": ("apply", lambda self, layer, *rest: apply(self, layer + 1, *rest), "arrives whole"),
    "four fifths arrive": ("apply", lambda s, layer, h, b: h.lerp(apply(s, layer, h, b), 0.8), "arrives whole"),
    "first token unsteered": ("reach", lambda self, steer: reach(self, steer)._replace(last=0), "arrives whole"),
    "context goes on": (
        "reach",
        lambda self, steer: Reach(*reach(self, steer)[:2], reach(self, steer).last),
        "arrives",
    ),
    "prompt steered too": (
        "reach",
        lambda self, steer: Reach(reach(self, steer).last, *reach(self, steer)[1:]),
        "plain",
    ),
    "rows leak": ("apply", lambda s, layer, h, b: apply(s, layer, h, b) + h.roll(1, 1), "zero|arrives|alone"),
    "zero is not nothing": ("apply", lambda s, layer, h, b: apply(s, layer, h, b) + (b.steers > 0)[:, None], "zero"),
}


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("name", ["llama", "gpt2", "qwen3_5", "gemma3_text"])
def test_a_sound_engine_passes(name, dtype):
    for seed in range(3):
        assert len(preflight(toys.toy(name, dtype), seed)) == 4


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_stops_the_run(fault, dtype, monkeypatch):
    method, broken, message = FAULTS[fault]
    monkeypatch.setattr(Steering, method, broken)
    with pytest.raises(RunStopped, match=f"Preflight failed.*({message})"):
        preflight(toys.toy("llama", dtype), 0)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_a_fused_operation_that_is_wrong_stops_the_run(dtype):
    model = Model(toys.make_hf(dtype=dtype), toys.make_tokenizer())
    model.network.decoder.layers[2].mlp.forward = torch.zeros_like
    with pytest.raises(RunStopped, match="plain forward pass"):
        preflight(model, 0)


def test_cases_follow_the_seed():
    assert draw_cases(30, 1) == draw_cases(30, 1) != draw_cases(30, 2)


def test_nothing_is_written_to_the_working_folder(tmp_path):
    code = "from steerproof.engine.preflight import draw_cases; draw_cases(4, 0)"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert not list(tmp_path.iterdir())
