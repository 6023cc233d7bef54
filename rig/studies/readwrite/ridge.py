"""The map: ridge regression from whitened states to scores, solved through the Gram matrix since rows are few."""

from collections.abc import Sequence

import numpy as np

FOLDS = 5
PENALTIES = np.logspace(-3, 3, 13)  # a row


def map_gradients(states: np.ndarray, targets: np.ndarray, questions: Sequence[str]) -> np.ndarray:
    """For each column of `targets` [row, map], the fitted map's gradient in the raw `states`: [map, width].

    Each map's penalty is chosen by cross-validation, with all of a question's rows in one fold.
    """
    centred = states.astype(np.float64) - states.mean(axis=0, dtype=np.float64)
    gram, width = centred @ centred.T, states.shape[1]
    folds = np.unique(questions, return_inverse=True)[1] % FOLDS
    errors = np.zeros((len(PENALTIES), targets.shape[1]))
    for fold in np.unique(folds) if folds.any() else ():
        train, held = folds != fold, folds == fold
        weights = _row_weights(gram[np.ix_(train, train)], targets[train], width)
        across = gram[np.ix_(held, train)] - gram[np.ix_(train, train)].mean(axis=0)
        errors += ((across @ weights + targets[train].mean(axis=0) - targets[held]) ** 2).sum(axis=1)
    best = _row_weights(gram, targets, width)[errors.argmin(axis=0), :, np.arange(targets.shape[1])]
    return best @ centred


def _row_weights(gram: np.ndarray, targets: np.ndarray, width: int) -> np.ndarray:
    """The gradient as weights on the rows, which sum to zero: [penalty, row, map].

    Whitening uses the covariance plus its mean eigenvalue. Exact whitening would leave nothing to generalise from.
    """
    squares, basis = np.linalg.eigh(gram - gram.mean(axis=0) - gram.mean(axis=1, keepdims=True) + gram.mean())
    squares = squares.clip(min=0)
    shrunk = squares + squares.sum() / width + np.finfo(np.float32).tiny
    weights = basis @ (
        (basis.T @ (targets - targets.mean(axis=0))) / (squares + PENALTIES[:, None] * shrunk)[..., None]
    )
    return weights - weights.mean(axis=1, keepdims=True)
