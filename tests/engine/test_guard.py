import functools
from types import SimpleNamespace

import pytest
import torch
from accelerate.hooks import AlignDevicesHook, ModelHook, add_hook_to_module, remove_hook_from_module
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook

from steerproof.engine.model import Model
from steerproof.engine.rows import Continuation, Request
from steerproof.errors import InputError
from tests.engine import toys

REQUEST = Request("w9 w10")


def wrapped(hf=None, **changes):
    return Model(hf or toys.make_hf(**changes), toys.make_tokenizer())


def nothing(*_):
    return None


def hook(hf, _):
    return hf.model.layers[1].register_forward_hook(nothing)


def pre_hook(hf, _):
    return hf.lm_head.register_forward_pre_hook(nothing)


def global_hook(*_):
    return register_module_forward_hook(nothing)


def global_pre_hook(*_):
    return register_module_forward_pre_hook(nothing)


def doubled(forward):
    return functools.wraps(forward)(lambda *inputs, **options: 2 * forward(*inputs, **options))


def patched_forward(hf, monkeypatch):
    mlp = hf.model.layers[1].mlp
    monkeypatch.setitem(vars(mlp), "forward", doubled(mlp.forward))


def borrowed_forward(hf, monkeypatch):
    monkeypatch.setitem(vars(hf.model.layers[1].mlp), "forward", hf.model.layers[2].mlp.forward)


def accelerates_hook(hf, _):
    class Doubling(ModelHook):
        def post_forward(self, module, output):
            return 2 * output

    layer = add_hook_to_module(hf.model.layers[1], Doubling())
    return SimpleNamespace(remove=lambda: remove_hook_from_module(layer))


def patched_class(hf, monkeypatch):
    kind = type(hf.model.layers[1].mlp)
    monkeypatch.setattr(kind, "forward", doubled(kind.forward))


@pytest.mark.parametrize(
    "alter",
    [hook, pre_hook, global_hook, global_pre_hook, accelerates_hook, patched_forward, borrowed_forward, patched_class],
)
def test_a_hooked_or_patched_model_is_refused_until_that_is_undone(alter, monkeypatch):
    model = wrapped()
    expected, handle = model.generate([REQUEST], 3), alter(model.hf_model, monkeypatch)
    try:
        for use in (
            lambda: wrapped(model.hf_model),
            lambda: model.generate([REQUEST], 3),
            lambda: model.read([Continuation(REQUEST, "w9")], logprob=True),
            model.check_unchanged,
        ):
            with pytest.raises(InputError, match=r"(hook|patched forward).*sp.Steer.*sp.Edit.*save a checkpoint"):
                use()
    finally:
        (handle.remove if handle else monkeypatch.undo)()
    assert model.generate([REQUEST], 3) == expected


def nudge(weight):
    weight.data[-1, -1] += 1e-3


def negate(weight):
    weight.data.neg_()


def swap_rows(weight):
    weight.data[[3, 4]] = weight.data[[4, 3]]


@pytest.mark.parametrize("change", [nudge, negate, swap_rows])
@pytest.mark.parametrize("inner", [48, 1024])
def test_weights_changed_in_place_are_followed_but_never_stored(change, inner):
    model = wrapped(intermediate_size=inner)
    weight = model.hf_model.model.layers[0].mlp.down_proj.weight
    original = weight.detach().clone()
    change(weight)
    assert model.generate([REQUEST], 4, 0)[0].token_ids == toys.plain_generate(model, REQUEST, 4)
    with pytest.raises(InputError, match=r"changed in memory, at model.layers.0.mlp.down_proj.weight"):
        model.check_unchanged()
    weight.data.copy_(original)
    model.check_unchanged()


@pytest.mark.parametrize(
    "change",
    [
        lambda hf: setattr(hf.model.layers[0].mlp, "act_fn", torch.nn.ReLU()),
        lambda hf: hf.model.layers.pop(2),
        lambda hf: setattr(hf.model.layers[0].self_attn, "scaling", 1.0),
        lambda hf: setattr(hf.lm_head.weight, "data", 2 * hf.lm_head.weight.data),
        lambda hf: setattr(hf.config, "num_hidden_layers", 2),
        lambda hf: hf.bfloat16(),
        lambda hf: setattr(hf.lm_head, "weight", torch.nn.Parameter(2 * hf.lm_head.weight)),
    ],
)
def test_a_change_that_the_engine_would_miss_is_refused(change):
    model = wrapped()
    model.generate([REQUEST], 1)  # after which an untouched model gets only a glance
    change(model.hf_model)
    with pytest.raises(InputError, match="been changed"):
        model.generate([REQUEST], 3)


def test_other_stop_tokens_are_never_stored():
    model = wrapped()
    model.hf_model.generation_config.eos_token_id = [2, 9]
    with pytest.raises(InputError, match="stop tokens"):
        model.check_unchanged()


def test_a_peft_adapter_is_run_as_it_was_wrapped_and_refused_once_switched():
    peft = pytest.importorskip("peft")
    hf = peft.get_peft_model(toys.make_hf(), peft.LoraConfig(target_modules="all-linear", init_lora_weights=False))
    model = wrapped(hf)
    tuned = model.generate([REQUEST], 6, 0)
    assert tuned[0].token_ids == toys.plain_generate(model, REQUEST, 6)
    with hf.disable_adapter():
        with pytest.raises(InputError, match="PEFT adapter has been changed"):
            model.generate([REQUEST], 6, 0)
        assert wrapped(hf).generate([REQUEST], 6, 0)[0].token_ids == toys.plain_generate(toys.toy(), REQUEST, 6)
    assert model.generate([REQUEST], 6, 0) == tuned


def test_an_adapter_that_adds_to_the_prompt_is_refused():
    peft = pytest.importorskip("peft")
    hf = peft.get_peft_model(toys.make_hf(), peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2))
    with pytest.raises(InputError, match="acts on the prompt"):
        wrapped(hf)


def test_ordinary_use_of_the_model_is_no_change(tmp_path):
    model = wrapped()
    hf, tokens = model.hf_model, torch.tensor([[9, 10]], device=toys.DEVICE)
    hf(tokens, output_hidden_states=True).logits.sum().backward()
    hf.generate(tokens, max_new_tokens=2)
    hf.train().requires_grad_(False).save_pretrained(tmp_path)
    add_hook_to_module(hf.model.layers[0], AlignDevicesHook())
    hf.forward = torch.compile(hf.forward, backend="eager")
    wrapped(hf)
    model.check_unchanged()
