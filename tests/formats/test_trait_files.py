import json
import re
from pathlib import Path

import pytest

from steerproof.errors import InputError
from steerproof.formats import read_trait, read_trait_pair
from tests.formats.files import shared, write

PROMPTS = '[[prompts]]\neliciting = "Always sound serene."\nsuppressing = "Sound frantic."\n'
SETS = '[questions]\nextraction = ["A?"]\nselection = ["B?"]\nconfirmation = ["C?"]\n'
SMALLEST = f'name = "calm"\n{PROMPTS}{SETS}'


def flat_trait(path, questions):
    return read_trait(write(path, f'name = "calm"\nquestions = {json.dumps(questions)}\n{PROMPTS}'))


def persona_file(path, questions):
    content = {
        "instruction": [{"pos": "Yes.", "neg": "No."}],
        "questions": questions,
        "eval_prompt": "{answer}",
        "x": 1,
    }
    return write(path, json.dumps(content))


def test_a_name_prompts_and_questions_are_enough(tmp_path):
    trait = read_trait(write(tmp_path / "calm.toml", SMALLEST))
    assert trait.questions == ["A?", "B?", "C?"]
    assert (trait.eliciting, trait.suppressing) == (("Always sound serene.",), ("Sound frantic.",))
    assert (trait.keywords, trait.hypothesis) == (("serene",), "The speaker shows calm.")
    assert "Always sound serene." in trait.rubric
    assert read_trait_pair(tmp_path / "calm.toml") == trait


def test_a_question_set_may_be_a_file_beside_the_trait(tmp_path):
    write(tmp_path / "traits" / "asked" / "last.txt", "C?\nD?\n")
    trait = read_trait(write(tmp_path / "traits" / "calm.toml", SMALLEST.replace('["C?"]', '"asked/last.txt"')))
    assert trait.confirmation == ("C?", "D?")


@pytest.mark.parametrize(("count", "sizes"), [(3, [1, 1, 1]), (20, [5, 3, 12]), (100, [25, 15, 60])])
def test_a_flat_list_is_dealt_out_whatever_its_order(tmp_path, count, sizes):
    questions = [f"Question {number}?" for number in range(count)]
    trait = flat_trait(tmp_path / "a.toml", questions)
    assert [len(trait.extraction), len(trait.selection), len(trait.confirmation)] == sizes
    assert sorted(trait.questions) == sorted(questions)
    assert flat_trait(tmp_path / "b.toml", questions[::-1]) == trait


def test_too_few_questions_to_split(tmp_path):
    with pytest.raises(InputError, match="has 2 questions"):
        flat_trait(tmp_path / "a.toml", ["A?", "B?"])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("name", 'rubrik = "x"\nname', "rubrik: unknown key"),
        ("selection", "selecton", r"(?s)questions.selection: this key is needed.*questions.selecton: unknown key"),
        ("suppressing", "#", "prompts.1.suppressing: this key is needed"),
        ('"C?"', '" a? "', r"' a\? ' is in extraction and confirmation"),
        ('"C?"', '"C?", "C?"', r"'C\?' is twice in confirmation"),
        ('"C?"', '"C?", " "', "questions.confirmation.2: the text is blank"),
        ('["C?"]', "[]", "questions.confirmation: .*at least 1"),
        ('["C?"]', '"gone.txt"', "gone.txt does not exist"),
        ("name", "hypothesis_means_absent = true\nname", "has no hypothesis"),
        ('"calm"', "calm", "not valid TOML.*line 1"),
    ],
)
def test_a_mistake_in_a_trait_is_named(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        read_trait(write(tmp_path / "calm.toml", SMALLEST.replace(old, new)))


@pytest.mark.parametrize(
    "names", [("calm_extract.json", "calm_eval.json"), ("trait_data_extract/calm.json", "trait_data_eval/calm.json")]
)
def test_either_file_of_a_pair_brings_in_the_other(tmp_path, names):
    extract = persona_file(tmp_path / names[0], ["C?", "A?", "B?"])
    assert read_trait_pair(extract) == read_trait(extract)
    evaluation = persona_file(tmp_path / names[1], ["F?", "D?", "E?"])
    trait = read_trait_pair(extract)
    assert read_trait_pair(evaluation) == trait
    assert (trait.name, trait.extraction, trait.selection) == ("calm", ("C?", "A?"), ("B?",))
    assert trait.confirmation == ("F?", "D?", "E?")

    persona_file(evaluation, ["F?", "D?", "A?"])
    with pytest.raises(InputError, match=r"'A\?' is in extraction and confirmation"):
        read_trait_pair(extract)


def test_the_real_persona_vectors_pair():
    paths = [shared(f"samples/sycophantic_{role}.json") for role in ("extract", "eval")]
    extract, evaluation = (json.loads(path.read_bytes()) for path in paths)
    alone, pair = read_trait(paths[0]), read_trait_pair(paths[0])
    assert (alone.questions, alone.rubric) == (extract["questions"], extract["eval_prompt"])
    assert alone.eliciting == tuple(prompts["pos"] for prompts in extract["instruction"])
    assert [*pair.extraction, *pair.selection] == extract["questions"]
    assert list(pair.confirmation) == evaluation["questions"]


def test_the_manuals_trait_reads(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "files.md").read_text(encoding="utf-8")
    write(tmp_path / "confirmation.txt", "Where is my train?\n")
    trait = read_trait(write(tmp_path / "calm.toml", re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1]))
    assert [anchor.shows for anchor in trait.anchors] == [True, False]
