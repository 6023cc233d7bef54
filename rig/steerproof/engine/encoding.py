"""Requests as rows of tokens, refused where the model could not run them."""

from collections.abc import Sequence
from functools import lru_cache

from steerproof.engine.chat import Chat
from steerproof.engine.prompts import TokenRow
from steerproof.engine.rows import Continuation, Request
from steerproof.errors import InputError

LONGEST_TOKEN = 32  # characters, on average over a prompt; a longer one is refused without being tokenised
ADDED_TOKENS = 4  # at most, by a tokenizer around a text


class Encoder:
    def __init__(self, chat: Chat, context: int, vocabulary: int) -> None:
        self.chat, self.context, self.vocabulary = chat, context, vocabulary
        self._encode_answer = lru_cache(maxsize=4096)(chat.encode_answer)  # every cell asks for the same ones

    def to_generate(self, request: Request, limit: int) -> TokenRow:
        prompt = self.chat.encode_prompt(*self._fields(request))
        return self._fitting(TokenRow(prompt, request.steers, request.seed, limit), request.text)

    def check(self, request: Request, limit: int) -> None:
        """As `to_generate`, but a prompt that would fit at one token a byte is not tokenised."""
        if not 0 < self.chat.prompt_bytes(*self._fields(request)) < self.context - limit - ADDED_TOKENS:
            self.to_generate(request, limit)

    def to_read(self, continuation: Continuation) -> TokenRow:
        if not isinstance(continuation, Continuation):
            raise InputError(
                f"read takes a list of sp.Continuation(request, answer), not {type(continuation).__name__}."
            )
        request, answer = continuation.request, continuation.answer
        if isinstance(answer, str):
            prompt, tokens = self._encode_answer(*self._fields(request, answer), answer, tuple(continuation.rivals))
        else:
            prompt, tokens = self.chat.encode_prompt(*self._fields(request)), tuple(map(int, answer))
        return self._fitting(TokenRow(prompt, request.steers, answer=self.tokens(tokens)), request.text)

    def from_tokens(self, prompt: Sequence[int]) -> TokenRow:
        if not len(prompt):
            raise InputError("A prompt needs at least one token.")
        return self._fitting(TokenRow(tuple(prompt)), "")

    def tokens(self, tokens: Sequence[int]) -> tuple[int, ...]:
        if len(tokens) and not 0 <= min(tokens) <= max(tokens) < self.vocabulary:
            raise InputError(
                f"A token id lies outside the model's vocabulary of {self.vocabulary}. Is this its own tokenizer?"
            )
        return tuple(tokens)

    def _fields(self, request: Request, answer: str = "") -> tuple:
        if not isinstance(request, Request):
            raise InputError(f"The model takes a list of sp.Request(prompt), not of {type(request).__name__}.")
        if (characters := len(request.text) + len(answer)) > LONGEST_TOKEN * self.context:
            raise InputError(
                f"The prompt is too long for the model: {characters:,} characters, "
                f"for a context of {self.context} tokens."
            )
        return request.prompt, request.system, request.prefill, request.thinking

    def _fitting(self, row: TokenRow, text: str) -> TokenRow:
        if len(row.prompt) + (answer := row.limit + len(row.answer)) > self.context:
            raise InputError(
                f"The prompt is too long for the model: {len(row.prompt)} tokens and an answer of {answer} pass its "
                f"context of {self.context}. Shorten the prompt or the answer. {text and f'It begins {text[:60]!r}.'}"
            )
        self.tokens(row.prompt)
        return row
