import pytest

from steerproof.engine.hardware import Gpu
from steerproof.errors import InputError
from steerproof.studies.profile_files import choose_profile


def chosen(home, name, *overrides):
    return choose_profile(name, overrides, home).profile


@pytest.mark.parametrize(
    ("name", "depth", "layers", "colour"),
    [("laptop", 30, [15, 20], (15, 22)), ("pod-7b", 28, [14, 18, 20], (18, 23)), ("pod", 64, [32, 41, 45], (62, 63))],
)
def test_fractions_give_the_published_layers(tmp_path, name, depth, layers, colour):
    profile = chosen(tmp_path, name)
    steered = profile.colour.block(depth)
    assert profile.readwrite.blocks(depth) == layers
    assert (steered, profile.colour.downstream_block(steered, depth)) == colour


@pytest.mark.parametrize("name", ["tiny", "laptop", "pod-7b", "pod"])
def test_any_depth_fits_a_shipped_profile(tmp_path, name):
    profile = chosen(tmp_path, name)
    for depth in range(2, 130):
        steered = profile.colour.block(depth)
        assert 0 <= steered < profile.colour.downstream_block(steered, depth) < depth


@pytest.mark.parametrize(
    ("gib", "name"), [([], "laptop"), ([16], "laptop"), ([24], "pod-7b"), ([80], "pod"), ([80, 40], "pod-7b")]
)
def test_the_default_is_the_largest_that_fits(tmp_path, monkeypatch, gib, name):
    monkeypatch.setattr("steerproof.engine.hardware.gpus", lambda: [Gpu("0", "card", each) for each in gib])
    assert choose_profile(None, [], tmp_path).name == name


@pytest.mark.parametrize("text", ["enthusiasm,sycophancy", '["enthusiasm", "sycophancy"]', "[enthusiasm, sycophancy]"])
def test_a_list_may_be_typed_in_any_usual_way(tmp_path, text):
    assert chosen(tmp_path, "tiny", f"readwrite.traits={text}").readwrite.traits == ("enthusiasm", "sycophancy")


def test_layers_typed_with_commas_are_blocks(tmp_path):
    assert chosen(tmp_path, "laptop", "readwrite.layers=3,0.5").readwrite.blocks(30) == [3, 15]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("colour.taks=4", "unknown key colour.taks. Did you mean colour.tasks?"),
        ("color.tasks=4", "Did you mean colour.tasks?"),
        ("tasks=4", "Did you mean colour.tasks?"),
        ("colour.tasks=many", "colour.tasks = 'many'"),
        ("colour.layer=1.5", "a fraction of the depth"),
        ("judge.kind=gpt", "'local', 'keywords' or 'claude'"),
        ("readwrite.doses=nan", "readwrite.doses"),
        ("model=gpt2", "model = 'gpt2'"),
        ("seed", "KEY=VALUE"),
    ],
)
def test_a_mistake_is_named(tmp_path, override, message):
    with pytest.raises(InputError) as error:
        chosen(tmp_path, "tiny", override)
    assert message in str(error.value)


def test_a_file_extends_another_and_its_paths_start_at_itself(tmp_path):
    (tmp_path / "study").mkdir()
    (tmp_path / "study/calm.toml").touch()
    (tmp_path / "study/base.toml").write_text(
        'extends = "pod"\nseed = 3\n[readwrite]\ntraits = ["calm.toml", "sycophancy"]'
    )
    (tmp_path / "mine.toml").write_text('extends = "study/base.toml"\n[colour]\ntasks = 4', encoding="utf-8-sig")
    profile = chosen(tmp_path, "mine.toml")
    assert (profile.seed, profile.colour.tasks, profile.judge.kind) == (3, 4, "claude")
    assert profile.readwrite.traits == ("study/calm.toml", "sycophancy")


@pytest.mark.parametrize(
    ("text", "message"),
    [('extends = "p.toml"', "extends itself"), ("seed = ", "not TOML"), ("seed = 1", "model is missing")],
)
def test_a_bad_file_is_named(tmp_path, text, message):
    (tmp_path / "p.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        chosen(tmp_path, "p.toml")


def test_findings_do_not_carry_over_to_another_model(tmp_path):
    assert chosen(tmp_path, "laptop", "seed=1").expect
    assert not chosen(tmp_path, "laptop", "model.name=HuggingFaceTB/SmolLM2-360M-Instruct").expect


def test_a_key_in_the_environment_does_not_change_the_judge(tmp_path, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-not-a-real-key")
    assert chosen(tmp_path, "laptop").judge.kind == "local"


def test_the_order_of_overrides_does_not_matter(tmp_path):
    assert (
        chosen(tmp_path, "laptop", "judge.name=claude-sonnet-5-6", "judge.kind=claude").judge.name
        == "claude-sonnet-5-6"
    )


def test_a_folders_own_profile_is_the_default(tmp_path):
    (tmp_path / "steerproof.toml").write_text('extends = "tiny"\nseed = 7')
    assert chosen(tmp_path, None).seed == 7
    assert choose_profile(None, [], tmp_path.parent, [f"{tmp_path.name}/test_a.py::test_b"]).profile.seed == 7
