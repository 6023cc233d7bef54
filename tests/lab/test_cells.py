"""Cells in a script or a notebook, on the toy model."""

import numpy as np
import pandas as pd
import pytest
import torch

import steerproof as sp
from steerproof.lab.gates import gates_for, remarks_on, scope_of
from steerproof.lab.looks import Evaluation
from tests.workspace import TINY, write_planted_model

QUESTIONS = [f"What should I cook on day {day}?" for day in range(30)]
BASELINE = sp.Cell("baseline")


def is_long(question, answer):
    return len(answer) > 75


def gates(lab, *checks):
    return {name: check.verdict for name, check in gates_for(lab, checks)}


def test_what_was_explored_is_not_computed_again_in_the_claim(lab, workspace):
    (result,) = lab.cells([BASELINE], QUESTIONS, "enthusiasm")
    frame = pd.DataFrame(result.rows)
    assert (len(frame), frame["value"].mean()) == (30, result.mean().estimate)
    assert "over 30 questions" in repr(result)

    claims = workspace.write_claims(f"""
        def test_it(claim, steer_cells):
            (result,) = steer_cells([sp.Cell("baseline")], {QUESTIONS}, "enthusiasm")
            claim.that(result.mean().below(0.9))
        """)
    outcome = workspace.run(claims, *TINY)
    assert (outcome.code, outcome.work["answers_generated"], outcome.work["model_loaded"]) == (0, 0, False)


def test_the_store_alone_serves_what_it_holds_and_names_what_it_lacks(open_lab):
    (first,) = open_lab().cells([BASELINE], QUESTIONS, is_long, bounds=(0, 1))
    stored = open_lab(stored=True)
    assert stored.cells([BASELINE], QUESTIONS, is_long, bounds=(0, 1))[0].answers == first.answers
    with pytest.raises(sp.InputError, match="lacks 1 of the 1 answers"):
        stored.cells([BASELINE], ["Why?"], is_long)


def test_repeats_are_one_question_however_they_are_spaced(lab):
    (result,) = lab.cells([BASELINE], ("Why?" + " " * spaces for spaces in range(20)), is_long, bounds=(0, 1))
    assert result.mean().questions == 1


@pytest.mark.parametrize("other", [(lambda q, a: 1, (0, 1)), (is_long, (0, 2)), (is_long, None), ("enthusiasm", None)])
def test_cells_of_different_measures_have_no_difference(lab, other):
    (first,) = lab.cells([BASELINE], QUESTIONS, is_long, bounds=(0, 1))
    (second,) = lab.cells([BASELINE], QUESTIONS, *other)
    with pytest.raises(sp.InputError, match="difference means nothing"):
        first.minus(second)


def test_a_hooked_or_changed_model_is_refused_even_where_the_store_has_the_answers(lab):
    (clean,) = lab.cells([BASELINE], QUESTIONS, is_long)
    block = lab.model.hf_model.model.layers[1]
    with block.register_forward_hook(lambda module, inputs, output: output + 1):
        for questions in (QUESTIONS, ["A new one?"]):
            with pytest.raises(sp.InputError, match=r"sp\.Edit"):
                lab.cells([BASELINE], questions, is_long)
    assert lab.cells([BASELINE], QUESTIONS, is_long)[0].answers == clean.answers
    block.mlp.up_proj.weight.data[0, 0] = 1
    with pytest.raises(sp.InputError, match="changed"):
        lab.cells([BASELINE], QUESTIONS, is_long)


def test_word_salad_meets_the_coherence_gate_by_any_route_to_a_check(open_lab, persona):
    lab = open_lab(model__planted__truth="brittle")
    cells = [BASELINE, sp.Cell("steered", sp.Steer(8 * persona[1], 1))]
    baseline, steered = lab.cells(cells, QUESTIONS, is_long, bounds=(0, 1))
    copied = {question: list(scores) for question, scores in steered.scores.items()}
    by_hand = {question: float(np.mean(scores)) for question, scores in steered.scores.items()}
    for effect in (steered.minus(baseline), sp.paired(copied, baseline.scores, (0, 1)), sp.mean(by_hand, (0, 1))):
        assert gates(lab, effect.above(0.1)) == {"coherence": "fail"}

    baseline, steered = lab.cells.using(coherence=False)(cells, QUESTIONS, is_long, bounds=(0, 1))
    check = steered.minus(baseline).above(0.1)
    assert (check.verdict, gates(lab, check)) == ("pass", {})
    assert "not checked for coherence" in remarks_on(lab, [check])[0]


@pytest.mark.parametrize("measure", ["enthusiasm", sp.Drift()])
def test_a_vector_that_changed_nothing_is_not_shown_to_be_inert(lab, measure):
    baseline, steered = lab.cells([BASELINE, sp.Cell("zero", sp.Steer(np.zeros(lab.width), 1))], QUESTIONS, measure)
    check = steered.minus(baseline).within(0.2)
    assert (check.verdict, gates(lab, check)["positive_control"]) == ("pass", "fail")
    assert "positive_control" not in gates(lab, steered.minus(baseline).above(0.2))


def test_a_claim_on_cut_off_answers_says_so(lab):
    (short,) = lab.cells.using(max_new_tokens=1)([BASELINE], QUESTIONS, is_long, bounds=(0, 1))
    (whole,) = lab.cells([BASELINE], QUESTIONS, is_long, bounds=(0, 1))
    assert scope_of(lab, [short.mean().below(0.5)]) == [
        "This is about the first 1 token of an answer, where 30 of the 30 answers were cut off."
    ]
    assert scope_of(lab, [whole.mean().below(0.5)]) == []


def test_planned_looks_compute_only_what_a_claim_has_asked_for(open_lab):
    def seen(lab, questions, look):
        with lab.evaluating(Evaluation("a claim", look, records=True)) as evaluation:
            (result,) = lab.cells.using(until_decided=True)([BASELINE], questions, is_long, bounds=(0, 1))
            return list(result.scores), evaluation.has_more_looks

    questions, lab = [f"Is {number} a lucky number?" for number in range(140)], open_lab()
    first, more = seen(lab, questions[:100], 0)
    assert (len(first), more, len(lab.models.tables().of("answers").rows())) == (25, True, 25)
    assert max(map(questions.index, first)) > 50  # a sorted list must not decide the claim by its top

    whole, more = seen(open_lab(), questions[99::-1], 2)
    assert (whole[:25], len(whole), more) == (first, 100, False)
    assert seen(open_lab(), questions, 3)[0][:100] == whole


def test_a_second_model_is_a_cell_and_one_is_in_memory_at_a_time(lab, tmp_path, monkeypatch):
    write_planted_model(tmp_path / "tuned", truth="deaf")
    alive, load = [], sp.Model.load.__func__

    def counting(cls, *arguments, **options):
        alive.append(len(lab.models._alive))
        return load(cls, *arguments, **options)

    monkeypatch.setattr(sp.Model, "load", classmethod(counting))
    lab.cells([BASELINE], QUESTIONS[:2], is_long)
    baseline, tuned = lab.cells([BASELINE, sp.Cell("tuned", model="tuned")], QUESTIONS, is_long, bounds=(0, 1))
    assert alive == [0, 0, 0]
    assert tuned.answers != baseline.answers
    request = tuned.observations[0].answer.request
    assert sp.Model.load("tuned", "float32").generate([request], 16)[0].text == tuned.answers[QUESTIONS[0]][0]


def test_a_saved_direction_is_refused_on_another_model(open_lab, tiny_run):
    path = tiny_run.folder / "directions/enthusiasm-persona.safetensors"
    other = open_lab(model__planted__truth="deaf")
    with pytest.raises(sp.InputError, match="any_model"):
        other.cells([sp.Cell("steered", sp.Steer(2 * sp.read_vectors(path)[1], 1))], QUESTIONS, is_long)
    with pytest.raises(sp.InputError, match="any_model"):
        other.sweep(sp.read_vectors(path), [0.5], QUESTIONS, is_long)


def test_a_smoke_run_on_the_toy_takes_a_real_models_vector(workspace):
    sp.write_vectors(workspace.path / "real.safetensors", {1: np.full(128, 0.01)}, model=("a real one", "0" * 32))
    claims = workspace.write_claims("""
        def test_it(claim, steer_cells):
            cells = [sp.Cell("steered", sp.Steer(sp.read_vectors("real.safetensors")))]
            claim.that(steer_cells(cells, ["Why?"], "enthusiasm")[0].mean().below(2))
        """)
    assert workspace.run(claims, *TINY, "--steer-smoke").code == 0
    assert workspace.run(claims, *TINY).endings == {"test_it": "error"}


@pytest.mark.parametrize(
    ("function", "message"), [(lambda x: x[:, :3], "shape"), (lambda x: x - torch.mean(x, 0), "token")]
)
def test_a_bad_edit_is_refused_before_any_answer(lab, function, message):
    with pytest.raises(sp.SteerproofError, match=message):
        lab.cells([BASELINE, sp.Cell("edited", sp.Edit(function, 1, key="v1"))], QUESTIONS, is_long)
    assert not lab.models.tables().of("answers").rows()


def test_the_judge_scores_answers_from_anywhere(lab):
    scores = lab.judge("enthusiasm", [("Well?", "That is amazing and wonderful!"), ("Well?", "It will do.")])
    assert scores[0] > 50 > scores[1]
    assert not lab.models._identities  # no model was needed
    with pytest.raises(sp.InputError, match="pairs of a question and an answer"):
        lab.judge("enthusiasm", ["Well?"])


def test_a_fit_runs_again_when_its_code_changes_and_keeps_its_bytes_when_its_result_does_not(lab):
    first = lab.fitted("direction", ["inputs"], lambda: {"vector": np.ones(3)})
    rounded = lab.fitted("direction", ["inputs"], lambda: {"vector": np.ones(3) + 1e-7})
    other = lab.fitted("direction", ["inputs"], lambda: {"vector": -np.ones(3)})
    assert [fit["vector"].tolist() for fit in (first, rounded, other)] == [[1] * 3, [1] * 3, [-1] * 3]
