"""The path of a card that cannot run the kernels. Without a GPU, the CPU runs its code, less the graphs."""

import pytest

from steerproof.engine import attention, graphs, tuning
from steerproof.engine.model import Model
from steerproof.engine.network import Network
from steerproof.engine.rows import Request, Sampling
from steerproof.engine.step import Stepper
from tests.engine import toys


@pytest.mark.parametrize("name", toys.ARCHITECTURES)
def test_it_equals_plain_transformers(name, monkeypatch):
    monkeypatch.setattr(Stepper, "_width", lambda _, keys: graphs.padded_width(keys))
    monkeypatch.setitem(attention.KEYS, "cpu", 2**20)
    monkeypatch.setitem(attention.KEYS, "cuda", 512)  # so that a step has several groups
    model = Model(toys.make_hf(name), toys.make_tokenizer(), general=True)
    model.network = Network(model.hf_model, lambda decoder, head: tuning.plain_path(decoder, head, "of this test"))
    requests = [*toys.mixed_requests(), Request(toys.words(57, 0))]  # the last outgrows the first width
    answers = model.decode(requests, Sampling(9, 1), capture=range(toys.DEPTH)).answers
    for request, answer in zip(requests, answers, strict=True):
        toys.assert_matches_plain(model, request, answer.token_ids, answer)
