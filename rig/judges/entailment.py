"""Running an entailment model, in fp32 on every device so that its scores agree across machines."""

from collections.abc import Iterator
from pathlib import Path

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from steerproof.errors import InputError
from steerproof.judges.deberta import FastDeberta

MAX_WINDOW = 512  # entailment models are trained on no more, whatever their positions allow
BATCH_TOKENS = {"cpu": 768, "cuda": 8192}  # on a CPU, larger batches fall out of the cache


class Entailment:
    def __init__(self, folder: Path, label: int) -> None:
        self._label = label
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        self._tokenizer = AutoTokenizer.from_pretrained(folder, split_special_tokens=True, padding_side="right")
        model = AutoModelForSequenceClassification.from_pretrained(folder, use_safetensors=True).to(self._device)
        positions = getattr(model.config, "max_position_embeddings", MAX_WINDOW)
        self._window = min(MAX_WINDOW, self._tokenizer.model_max_length, positions)
        self._fast = FastDeberta(model) if FastDeberta.takes(model) else None
        self._model = model if self._fast else model.float()

    @torch.inference_mode()
    def probabilities(self, premises: list[str], hypothesis: str) -> list[list[float]]:
        """For each premise, the probability of entailment in each of the overlapping windows that cover it."""
        if len(self._tokenizer.tokenize(hypothesis)) > self._window // 2:
            raise InputError(
                f"The hypothesis {hypothesis[:40]!r}... is too long for the local judge. Use one sentence."
            )
        windows = self._tokenizer(
            premises,
            [hypothesis] * len(premises),
            truncation="only_first",
            max_length=self._window,
            stride=self._window // 8,
            return_overflowing_tokens=True,
        )
        owners = windows.pop("overflow_to_sample_mapping")
        found: list[list[float]] = [[] for _ in premises]
        for batch in _batches([len(ids) for ids in windows["input_ids"]], BATCH_TOKENS[self._device]):
            columns = {name: [column[index] for index in batch] for name, column in windows.items()}
            inputs = self._tokenizer.pad(columns, return_tensors="pt").to(self._device)
            logits = self._fast(inputs) if self._fast else self._model(**inputs).logits
            for index, probability in zip(batch, logits.softmax(-1)[:, self._label].tolist(), strict=True):
                found[owners[index]].append(probability)
        return found


def _batches(lengths: list[int], tokens: int) -> Iterator[list[int]]:
    """Indices of like length, as many at a time as fit in `tokens` once padded."""
    order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    start = 0
    while start < len(order):
        rows = max(1, tokens // lengths[order[start]])
        yield order[start : start + rows]
        start += rows
