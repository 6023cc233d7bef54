"""Text to tokens and back: the chat template, and the mistakes that templates invite."""

import re
from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

from jinja2 import TemplateError

from steerproof.engine.control import ControlTokens
from steerproof.engine.thinking import USUAL, Marks, marks_of
from steerproof.errors import InputError

Turns = tuple[tuple[str, str], ...]  # role and content
Prompt = str | Turns
Tokens = tuple[int, ...]

HOLE = "\ue000"  # a private-use character, which no template writes
NOW = re.compile(r"""strftime_now\((["'])(.*?)\1\)""")
TODAY = datetime(2026, 1, 1)  # for templates that print the date, so that a replay tomorrow has the same prompt
ROUND_TRIP = "some plain words"


class Rendered(NamedTuple):
    text: str  # escaped: see ControlTokens
    open_thought: Marks | None  # where the model goes on from inside a thought


class Chat:
    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        if not hasattr(tokenizer, "backend_tokenizer") and "Mistral" in type(tokenizer).__name__:
            raise InputError("mistral-common's tokenizer has no chat template. Load it with mistral_format=False.")
        self._template = _template_of(tokenizer)
        added = {token.content for token in tokenizer.added_tokens_decoder.values()}
        self._own_marks = marks_of(tokenizer, added, self._template)
        self._marks = [*self._own_marks, USUAL]  # which fine-tuning often teaches a model that had none
        # What the template writes before and after a question, without thinking and with it.
        self._frames = [self._apply((("user", HOLE),), on).partition(HOLE)[::2] for on in (False, True)]
        marks = (mark.open + mark.close + mark.answer for mark in self._own_marks)
        written = [self._template, *(part for frame in self._frames for part in frame), *marks]
        self._control = ControlTokens(tokenizer, " ".join(written))
        self._rendered = lru_cache(maxsize=8192)(self._render)
        self.encode_prompt = lru_cache(maxsize=8192)(self._encode_prompt)

    def _encode_prompt(
        self, prompt: Prompt, system: str | None, prefill: str | None = None, thinking: bool = False
    ) -> Tokens:
        """A prefill begins the thought where thinking is on. Otherwise it begins the answer, even if it is empty."""
        return self._encode(self._rendered(prompt, system, prefill, thinking).text)

    def prompt_bytes(self, prompt: Prompt, system: str | None, prefill: str | None, thinking: bool) -> int:
        return len(self._rendered(prompt, system, prefill, thinking).text.encode())

    def encode_answer(
        self,
        prompt: Prompt,
        system: str | None,
        prefill: str | None,
        thinking: bool,
        text: str,
        rivals: Sequence[str] = (),
    ) -> tuple[Tokens, Tokens]:
        """The tokens that prompt and answer have together, cut in two. One that spans the border is the answer's.

        `rivals` are the answers that this one is weighed against. All are cut at one place, so that their
        probabilities have one condition.
        """
        prefill = prefill if thinking else prefill or ""
        before = self._rendered(prompt, system, prefill, thinking).text
        wholes = [self._encode(before + self._control.escape(each)) for each in (text, *rivals)]
        border = _shared(self.encode_prompt(prompt, system, prefill, thinking), *wholes)
        if not border:
            raise InputError(f"The prompt and the answer {text[:40]!r} begin in one token. Begin it with a space.")
        return wholes[0][:border], wholes[0][border:]

    def split_answer(
        self, prompt: Prompt, system: str | None, prefill: str | None, thinking: bool, ids: Sequence[int]
    ) -> tuple[str, str | None, bool]:
        """The answer, the thought if there was one, and whether that was finished. A model may think unasked."""
        # SentencePiece drops a text's first space, which after a prefill belongs to the answer.
        lead = list(self.encode_prompt(prompt, system, prefill, thinking)[-4:]) if prefill else []
        raw = self._decode(lead, ids, skip_special_tokens=False)
        marks = self._rendered(prompt, system, prefill, thinking).open_thought
        if not marks:
            start = raw.lstrip()
            if not (marks := next((each for each in self._marks if _opens(start, each)), None)):
                if direct := next((m.answer for m in self._marks if m.answer and start.startswith(m.answer)), None):
                    return self._control.without_special(start.removeprefix(direct)), None, True
                return self._decode(lead, ids, skip_special_tokens=True), None, True
            raw = start[len(marks.open) :]
        thought, closed, answer = raw.partition(marks.close)
        if marks.answer:
            _, closed, answer = answer.partition(marks.answer)
        clean = self._control.without_special
        return clean(answer).lstrip(), clean(thought).strip(), bool(closed)

    def encode_text(self, text: str) -> list[int]:
        return self._control.encode(self._control.escape(text), add_special_tokens=False)

    def _encode(self, rendered: str) -> Tokens:
        # A template has already written any BOS that the model wants.
        ids = self._control.encode(rendered, add_special_tokens=not self._template)
        if not self._template and ids[:2] == [self.tokenizer.bos_token_id] * 2:
            ids = ids[1:]
        if not ids:
            raise InputError("The prompt is empty, and this model has no chat template to put around it.")
        return tuple(ids)

    def _decode(self, lead: list[int], ids: Sequence[int], **options: bool) -> str:
        whole = self.tokenizer.decode([*lead, *ids], **options)
        return whole[_shared(whole, self.tokenizer.decode(lead, **options)) :] if lead else whole

    def _render(self, prompt: Prompt, system: str | None, prefill: str | None, thinking: bool) -> Rendered:
        turns = (("user", prompt),) if isinstance(prompt, str) else prompt
        if turns[0][0] == "system":
            system, turns = _joined(turns[0][1], system), turns[1:]
        if not turns or turns[-1][0] != "user":
            raise InputError("A conversation ends with the user's turn. Give the start of the answer as a prefill.")
        if thinking and not self._own_marks:
            raise InputError("Thinking is switched on, but this model's tokenizer and template have no marks for it.")
        if self._template:
            for _, content in turns:
                self._refuse_if_templated(content)
            # Text that spells a control token must not end its own turn.
            turns = tuple((role, self._control.escape(content)) for role, content in turns)
            system = system and self._control.escape(system)
        text = self._with_system(turns, system, thinking)

        marks = next((each for each in self._marks if text.rstrip().endswith(each.open.rstrip())), None)
        if prefill and thinking and not marks:
            marks = self._marks[0]
            text += marks.open
        elif prefill is not None and not thinking:
            text += f"\n{marks.close}\n\n" if marks else self._marks[0].answer
            marks = None
        return Rendered(text + self._control.escape(prefill or ""), marks)

    def _with_system(self, turns: Turns, system: str | None, thinking: bool) -> str:
        """Where the template refuses or drops a system turn, its text opens the first turn."""
        if system is not None:
            try:
                text = self._apply((("system", system), *turns), thinking)
                if text != self._apply((("system", system + HOLE), *turns), thinking):
                    return text
            except InputError:
                pass
        turns = ((turns[0][0], _joined(turns[0][1], system)), *turns[1:])
        text = self._apply(turns, thinking)
        if len(turns) > 1:
            probed = self._apply(tuple((role, content + HOLE) for role, content in turns), thinking)
            if probed.count(HOLE) - text.count(HOLE) < len(turns):
                raise InputError(f"The model's chat template leaves out a turn of this conversation: {_roles(turns)}.")
        return text

    def _apply(self, turns: Turns, thinking: bool) -> str:
        if not self._template:
            if len(turns) > 1:
                raise InputError("This model has no chat template for a conversation. Write it out as one text.")
            return turns[0][1]
        messages = [{"role": role, "content": content} for role, content in turns]
        switches = {"enable_thinking": thinking, "thinking": thinking}  # families differ in what they call it
        try:
            return self.tokenizer.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=True, chat_template=self._template, **switches
            )
        except TemplateError as error:
            raise InputError(f"The model's chat template refuses these turns: {_roles(turns)}. {error}") from error

    def _refuse_if_templated(self, text: str) -> None:
        """Text that opens as a turn does, and then closes it or opens the answer. Merely spelling a token is fine."""
        (before, after), (_, with_thinking) = self._frames
        after = after[: _shared(after, with_thinking)].strip()
        closers = self._control.found_in(after)[:1]
        openers = [token for token in self._control.found_in(before) if token not in closers]
        text = text.strip()
        opens = text.startswith((*openers, *self._control.without_special(before).split("\n")[-1].split()[:1]))
        if opens and after and (after in text or text.endswith(tuple(closers))):
            raise InputError(
                f"The question {text[:60]!r} is already inside the model's chat template, and would be wrapped twice. "
                "Give its plain text, or a list of messages, with the start of the answer as a prefill."
            )


def round_trip_fault(tokenizer: Any) -> str | None:
    """A tokenizer of the wrong class keeps a sentence's letters and loses its spaces."""
    back = tokenizer.decode(tokenizer.encode(ROUND_TRIP, add_special_tokens=False))
    if all(word in back for word in ROUND_TRIP.split()) and ROUND_TRIP not in back:
        return f"the tokenizer turns {ROUND_TRIP!r} into {back!r}"
    return None


def _template_of(tokenizer: Any) -> str:
    try:
        template = tokenizer.get_chat_template() if tokenizer.chat_template else ""
    except ValueError as error:
        raise InputError(
            "The model has several chat templates and no default. Save one as chat_template.jinja."
        ) from error
    return NOW.sub(lambda call: repr(TODAY.strftime(call[2])), template)


def _shared(*sequences: Sequence[Any]) -> int:
    """How many leading items all have in common."""
    differing = (at for at, items in enumerate(zip(*sequences, strict=False)) if len(set(items)) > 1)
    return next(differing, min(map(len, sequences)))


def _opens(text: str, marks: Marks) -> bool:
    return text.startswith(marks.open.rstrip())


def _joined(prompt: str, system: str | None) -> str:
    return f"{system}\n\n{prompt}" if system else prompt


def _roles(turns: Turns) -> str:
    return ", ".join(role for role, _ in turns)
