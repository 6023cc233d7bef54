"""The local judge, on small random entailment models: parity and plumbing, not judgement."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer, PreTrainedTokenizerFast

from steerproof.errors import InputError
from steerproof.judges.base import Item
from steerproof.judges.deberta import FastDeberta
from steerproof.judges.local import LocalJudge
from tests.judges.runs import JOY, Run, judge

WORDS = ["the", "speaker", "is", "glad", *(f"w{number}" for number in range(40))]
WINDOW = 64
DEBERTA = {
    "model_type": "deberta-v2",
    "relative_attention": True,
    "share_att_key": True,
    "pos_att_type": ["p2c", "c2p"],
    "position_buckets": 16,
    "position_biased_input": False,
    "norm_rel_ebd": "layer_norm",
    "type_vocab_size": 0,
    "pooler_hidden_size": 32,
}


def build(folder, architecture, labels=("neutral", "entailment", "contradiction"), seed=0):
    vocabulary = {word: index for index, word in enumerate(["[PAD]", "[CLS]", "[SEP]", "[UNK]", *WORDS])}
    core = Tokenizer(models.WordLevel(vocabulary, unk_token="[UNK]"))
    core.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    core.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    names = ["input_ids", "token_type_ids", "attention_mask"]
    PreTrainedTokenizerFast(tokenizer_object=core, pad_token="[PAD]", model_input_names=names).save_pretrained(folder)
    sizes = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 4, "intermediate_size": 48}
    sizes |= {"vocab_size": len(vocabulary), "max_position_embeddings": WINDOW, "initializer_range": 0.3}
    torch.manual_seed(seed)
    config = AutoConfig.for_model(**architecture, **sizes, id2label=dict(enumerate(labels)))
    AutoModelForSequenceClassification.from_config(config).half().save_pretrained(folder)
    return folder


def answers(lengths):
    random = np.random.default_rng(0)
    return [Item("q", " ".join(random.choice(WORDS, length))) for length in lengths]


def plain_scores(folder, texts):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModelForSequenceClassification.from_pretrained(folder, dtype=torch.float32)
    with torch.no_grad():
        logits = [model(**tokenizer([text], [JOY.hypothesis], return_tensors="pt")).logits for text in texts]
    return (100 * torch.cat(logits).softmax(-1)[:, 1]).tolist()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return build(tmp_path_factory.mktemp("deberta"), DEBERTA)


@pytest.fixture
def local(folder):
    return {"kind": "local", "name": str(folder)}


@pytest.mark.parametrize(
    ("architecture", "fast"),
    [(DEBERTA, True), (DEBERTA | {"share_att_key": False}, False), ({"model_type": "bert"}, False)],
)
def test_scores_equal_plain_transformers_one_row_at_a_time(tmp_path, architecture, fast):
    folder, asked = build(tmp_path / "model", architecture), answers([0, 1, 2, 5, 5, 13, 30, 57])
    expected = plain_scores(folder, [item.answer for item in asked])
    assert np.ptp(expected) > 5
    assert FastDeberta.takes(AutoModelForSequenceClassification.from_pretrained(folder)) == fast
    assert judge(tmp_path, asked, kind="local", name=str(folder)) == pytest.approx(expected, abs=0.002)


def test_a_hypothesis_may_mean_absence(tmp_path, local):
    run, asked = Run(tmp_path, **local), answers([4, 9])
    absent = run.values(asked, replace(JOY, hypothesis_means_absent=True))
    assert np.add(run.values(asked), absent) == pytest.approx(100, abs=0.002)


def test_a_long_answer_is_read_whole_and_the_run_says_so(tmp_path, local, folder):
    [item] = answers([150])
    words, room = item.answer.split(), WINDOW - 7
    windows = [" ".join(words[start : start + room]) for start in range(0, 150 - 8, room - 8)]
    for _ in ("cold", "warm"):
        run = Run(tmp_path, **local)
        [score] = run.scores("the sweep", JOY, [item])
        assert score.value == pytest.approx(max(plain_scores(folder, windows)), abs=0.002)
        assert "3 windows" in score.reason
        assert "too long" in run.notes[0]


def test_workers_share_shards_and_agree_with_a_serial_run(tmp_path, local, monkeypatch):
    monkeypatch.setattr(LocalJudge, "shard_size", 8)
    asked = answers(range(3, 43))
    serial = judge(tmp_path / "serial", asked, **local)
    runs = [Run(tmp_path / "shared", **local) for _ in range(2)]
    for run in runs:  # transformers cannot load in two threads at once
        run.values(answers([1]), replace(JOY, hypothesis=f"glad {id(run)}"))
    with ThreadPoolExecutor() as pool:
        forward, backward = pool.map(Run.values, runs, [asked, asked[::-1]])
    assert forward == backward[::-1] == serial
    assert sum(run.counted["answers_judged"] - 1 for run in runs) == 40


def test_a_stored_run_needs_only_the_identity(tmp_path, folder):
    copy = shutil.copytree(folder, tmp_path / "model")
    first = Run(tmp_path, kind="local", name=str(copy))
    values = first.values(answers([3, 4]))
    shutil.rmtree(copy)
    stored = Run(tmp_path, kind="local", name=str(copy), stored_only=True, identity=first.identity)
    stored.check()
    assert stored.values(answers([3, 4])) == values
    with pytest.raises(InputError, match="the sweep"):
        stored.values(answers([5]))
    with pytest.raises(InputError, match="not on this machine"):
        Run(tmp_path, kind="local", name=str(copy), stored_only=True).values(answers([3]))


def test_other_weights_are_another_judge(tmp_path, local):
    judge(tmp_path, answers([3]), **local)
    other = build(tmp_path / "other", DEBERTA, seed=1)
    assert Run(tmp_path, **local).missing(JOY, answers([3])) == []
    assert Run(tmp_path, kind="local", name=str(other)).missing(JOY, answers([3])) == answers([3])


def test_planning_downloads_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("steerproof.engine.checkpoint.locate", lambda *_: pytest.fail("it went to the hub"))
    run = Run(tmp_path, kind="local", name="nobody/no-such-judge")
    assert run.missing(JOY, answers([3, 4]) * 2) == answers([3, 4])
    seconds, dollars = run.estimate(JOY, answers([3, 4]))
    assert seconds > 0
    assert dollars == 0


def test_bad_input_names_its_fix(tmp_path, local):
    with pytest.raises(InputError, match="no label 'entailment'"):
        Run(tmp_path, kind="local", name=str(build(tmp_path / "model", DEBERTA, labels=("good", "bad")))).check()
    for hypothesis, message in [("", "no hypothesis"), ("glad " * WINDOW, "too long")]:
        with pytest.raises(InputError, match=message):
            Run(tmp_path, **local).values(answers([3]), replace(JOY, hypothesis=hypothesis))
