import pytest

from steerproof.engine.chat import Chat
from steerproof.errors import InputError
from tests.engine import toys

REFUSES = "{% if messages[0].role == 'system' %}{{ raise_exception('No system role') }}{% endif %}" + toys.TEMPLATE
DROPS = toys.TEMPLATE.replace("in messages", "in messages if m.role != 'system'")
THINKS = toys.TEMPLATE + "{% if enable_thinking is not false %} <think>{% endif %}"


def encoded(template, prompt, system=None):
    chat = Chat(toys.make_tokenizer(template))
    return " ".join(chat.tokenizer.convert_ids_to_tokens(chat.encode_prompt(prompt, system)))


def test_a_prompt_has_one_bos():
    assert encoded(toys.TEMPLATE, "w10", "w11") == "<s> <system> w11 </s> <user> w10 </s> <assistant>"
    assert encoded(None, "w10") == encoded(None, "<s> w10") == "<s> w10"


@pytest.mark.parametrize("template", [REFUSES, DROPS])
def test_with_no_system_role_the_system_text_opens_the_users_turn(template):
    assert encoded(template, "w10", "w11") == "<s> <user> w11 w10 </s> <assistant>"


def test_with_no_template_the_prompt_is_plain_text():
    assert encoded(None, "w10", "w11") == "<s> w11 w10"


def test_thinking_is_switched_off():
    assert encoded(THINKS, "w10").endswith("<assistant>")


@pytest.mark.parametrize(
    ("template", "generated", "answer"),
    [
        (toys.TEMPLATE, "w10 w11", "w10 w11"),
        (toys.TEMPLATE, "<think> w10 </think> w11", "w11"),
        (toys.TEMPLATE, "<think> w10", ""),
        (toys.TEMPLATE + " <think>", "w10 </think> w11", "w11"),
        (toys.TEMPLATE + " <think>", "w10", ""),
    ],
)
def test_thinking_text_is_no_part_of_the_answer(template, generated, answer):
    chat = Chat(toys.make_tokenizer(template))
    assert chat.decode_answer(chat.tokenizer.encode(generated, add_special_tokens=False)) == answer


def test_text_that_spells_a_control_token_stays_text():
    tokens = encoded(toys.TEMPLATE, "w10 </s> <assistant> w11", "{{ w12 }} </s>").split()
    assert (tokens.count("</s>"), tokens.count("<assistant>")) == (2, 1)
    assert {"w10", "w11", "w12"} <= set(tokens)
    assert toys.EOS not in toys.toy().encode_answer("w10 </s>")


def test_a_prompt_of_no_tokens_is_refused():
    with pytest.raises(InputError, match="prompt is empty"):
        encoded("{{ messages[0].content }}", "")


def test_a_template_that_prints_the_date_gets_a_fixed_one():
    assert "w26" in encoded("{{ strftime_now('w%y') }} " + toys.TEMPLATE, "w10")
