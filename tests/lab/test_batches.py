"""How a GPU's work is cut into batches and stored. The CPU stands in for the card."""

import itertools

import pytest

import steerproof as sp
from steerproof.engine import hardware, parts
from steerproof.engine.rows import Request, Sampling
from steerproof.lab import jobs
from steerproof.lab.cost import Cost
from steerproof.lab.looks import Evaluation
from steerproof.lab.models import Models
from tests.workspace import setting

QUESTIONS = [f"Is {number} a lucky number?" for number in range(400)]


def is_long(question, answer):
    return len(answer) > 75


@pytest.fixture
def batches(monkeypatch):
    """The size of each batch that the lab generates."""
    sizes, compute = [], jobs.Generate.compute
    monkeypatch.setattr(Models, "cheap_rows", lambda *_: 320)
    monkeypatch.setattr(jobs.Generate, "compute", lambda *given: (sizes.append(len(given[3])), compute(*given))[1])
    return sizes


def test_small_looks_go_together_and_the_claim_sees_only_its_own(lab, batches):
    runner, seen = lab.cells.using(until_decided=True, samples=3, coherence=False), []
    for look in range(3):
        with lab.evaluating(Evaluation("a claim", look)):
            seen.append(len(runner([sp.Cell("baseline")], QUESTIONS, is_long, bounds=(0, 1))[0].scores))
    assert (seen, batches) == ([25, 50, 100], [300])


def test_a_sweep_generates_higher_doses_along_but_never_climbs_past_an_incoherent_one(open_lab, persona, batches):
    lab = open_lab(model__planted__truth="brittle")
    best = lab.sweep({1: persona[1]}, [0.001, 1, 2, 4], QUESTIONS[:60], "enthusiasm", selection=QUESTIONS[:20])
    assert [(cell.dose, cell.coherent) for cell in best.swept["vector"]] == [(0.001, True), (1, False)]
    assert batches[0] == 20 * (1 + 2 * 4)


def test_a_store_that_has_all_that_is_needed_loads_no_model(open_lab, request):
    def first_look(lab):
        with lab.evaluating(Evaluation("a claim", 0)):
            return lab.cells.using(until_decided=True)([sp.Cell("baseline")], QUESTIONS, is_long, (0, 1))[0].scores

    expected, batches = first_look(open_lab()), request.getfixturevalue("batches")
    assert (first_look(open_lab()), batches) == (expected, [])


def test_the_studies_reach_the_same_results_in_fewer_batches(workspace, tmp_path, request, monkeypatch):
    monkeypatch.setattr(Models, "cheap_rows", lambda *_: 0)
    arguments = "-m", "decisive", *setting("readwrite.traits=enthusiasm", "colour.tasks=6")
    alone, batches = workspace.claims(*arguments), request.getfixturevalue("batches")
    along = workspace.claims(*arguments, f"--steer-store={tmp_path}/other")
    assert (along.code, along.endings) == (alone.code, alone.endings)
    assert along.work["answers_judged"] == alone.work["answers_judged"]
    assert along.work["answers_generated"] == sum(batches) > alone.work["answers_generated"]


@pytest.mark.parametrize(("parameters", "gib", "rows"), [(7.6e9, 80, 640), (7.6e9, 22, 155), (27e9, 80, 168)])
def test_a_crowded_card_generates_less_ahead(parameters, gib, rows):
    assert Cost(parameters, parameters, "bfloat16").cheap_rows(512, [hardware.Gpu("0", "a card", gib)]) == rows


def test_steered_answers_are_not_read_again_for_their_coherence(lab, persona, monkeypatch):
    _ = lab.model
    monkeypatch.setattr(jobs.Read, "compute", lambda *_: pytest.fail("they were read"))
    (result,) = lab.cells([sp.Cell("steered", sp.Steer(0.01 * persona[1], 1))], QUESTIONS[:20], "enthusiasm")
    assert result.coherent_share > 0.8


class Killed(BaseException):
    pass


def test_a_kill_keeps_a_long_shards_first_parts_and_every_answer_still_replays(open_lab, monkeypatch):
    monkeypatch.setitem(parts.FIRST, "cuda" if hardware.gpus() else "cpu", 0)
    monkeypatch.setattr(parts, "LATER", 0)
    requests, sampling, heard = [Request(text) for text in QUESTIONS[:40]], Sampling(12, 1), itertools.count()

    def kill_at_the_third(_):
        if next(heard) == 2:
            raise Killed

    with pytest.raises(Killed):
        open_lab(model__batch=4).generate("stage", requests, sampling, on_ready=kill_at_the_third)
    lab = open_lab(model__batch=4)
    assert 3 <= len(lab.models.tables().of("answers").rows()) < 20
    answers, decoded, decode = lab.generate("stage", requests, sampling), [], sp.Model.decode
    monkeypatch.setattr(sp.Model, "decode", lambda *given, **more: (decoded.append(1), decode(*given, **more))[1])
    replayed = lab.replay("stage", requests, sampling, [1])
    assert [(each.text, each.same_engine) for each in replayed] == [(each.text, True) for each in answers]
    assert len(decoded) == 2  # the killed batch and the rest, however many parts each was stored in


def test_a_part_holds_no_row_that_began_after_an_unfinished_one(monkeypatch):
    monkeypatch.setitem(parts.FIRST, "cuda", 0)
    monkeypatch.setattr(parts, "LATER", 0)
    handed = []
    shard = parts.Parts([2, 0, 3, 1], "cuda", lambda part: handed.append(list(part)))
    for finished in ([0, 1], [0, 1, 2], [0, 1, 2], [0, 1, 2, 3]):
        shard.offer(dict.fromkeys(finished))
    assert handed == [[2, 0], [3, 1]]
