"""What follows from a pass's next-token distributions. Logits are held for a few hundred tokens at a time."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from steerproof.engine.batch import download, upload
from steerproof.engine.network import Network
from steerproof.engine.prompts import TokenRow

Text = tuple[tuple[int, ...], tuple[int, ...]]  # a prompt and its answer


def log_probabilities(
    network: Network, hidden: Tensor, at: np.ndarray, targets: np.ndarray
) -> Callable[[], np.ndarray]:
    """Of each target, as the token after the pass's token `at`. Each distribution is computed once.

    The work is only queued, and the result waits for it.
    """
    if not len(at):
        return lambda: np.zeros(0)
    order = at.argsort(kind="stable")
    tokens, which = np.unique(at[order], return_inverse=True)
    wanted, pairs = upload(tokens, hidden.device), upload(np.stack([which, targets[order]]), network.head.weight.device)
    scores, first = [], 0
    for part in wanted.tensor_split(-(-len(tokens) // network.logit_rows)):
        logits = network.logits(hidden[part])
        rows, columns = pairs[:, slice(*which.searchsorted([first, first + len(part)]))]
        rows = rows - first
        scores.append(logits[rows, columns] - network.block_mass(logits, 1.0).logsumexp(-1)[rows])
        first += len(part)
    wait = download(torch.cat(scores))
    return lambda: wait().astype(float)[order.argsort()]


class Drift:
    """Compares each row with its unsteered twin, which comes before it, in the same pass or an earlier one."""

    def __init__(self, network: Network, rows: Sequence[TokenRow]) -> None:
        self.network = network
        self.left = Counter((row.prompt, row.answer) for row in rows)
        self.unsteered: dict[Text, Tensor] = {}

    def measure(self, hidden: Tensor, rows: Sequence[TokenRow], starts: Sequence[int]) -> list[tuple[float, float]]:
        """Each row's mean total variation and KL. An empty answer still has the distribution that ended it."""
        steered: dict[Text, dict[int, Tensor]] = defaultdict(dict)
        for index, (row, start) in enumerate(zip(rows, starts, strict=True)):
            text, own = (row.prompt, row.answer), hidden[start : start + max(1, len(row.answer))]
            if row.steers:
                steered[text][index] = own
            else:
                self.unsteered.setdefault(text, own.clone())
            self.left[text] -= 1

        means = torch.zeros(len(rows), 2, device=self.network.head.weight.device)
        size = max(1, self.network.logit_rows // 4)
        for text, members in steered.items():
            reference = self.unsteered[text]
            for first in range(0, len(reference), size):
                log_p = self._distribution(reference[first : first + size])
                p = log_p.exp()
                for index, own in members.items():
                    log_q = self._distribution(own[first : first + size])
                    kl = torch.where(p > 0, p * (log_p - log_q), 0).sum()
                    means[index] += torch.stack([log_q.exp_().sub_(p).abs_().sum() / 2, kl]) / len(reference)
        self.unsteered = {text: kept for text, kept in self.unsteered.items() if self.left[text]}

        values = means.cpu().numpy()
        if not (finite := np.isfinite(values).all(1)).all():
            raise rows[finite.argmin()].not_finite("logits")
        return [(min(1.0, distance), max(0.0, kl)) for distance, kl in values.tolist()]

    def _distribution(self, hidden: Tensor) -> Tensor:
        return self.network.logits(hidden).log_softmax(-1, dtype=torch.float32)
