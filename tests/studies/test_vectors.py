import numpy as np
import pytest

from steerproof.studies.colour.geometry import COLOURS, LayerVectors
from steerproof.studies.readwrite import ridge
from steerproof.studies.vectors import unit


@pytest.mark.parametrize("width", [12, 90])
def test_the_map_is_ridge_on_whitened_states(monkeypatch, width):
    monkeypatch.setattr(ridge, "PENALTIES", np.array([0.3]))
    random = np.random.default_rng(0)
    states, scores = random.normal(5, random.uniform(0.1, 3, width), (40, width)), random.uniform(0, 100, (40, 1))
    centred = states - states.mean(axis=0)
    covariance = centred.T @ centred / 40
    values, basis = np.linalg.eigh(covariance + np.trace(covariance) / width * np.eye(width))
    whiten = basis / np.sqrt(values)
    whitened = centred @ whiten
    weights = np.linalg.solve(whitened.T @ whitened + 0.3 * 40 * np.eye(width), whitened.T @ (scores - scores.mean()))
    fitted = ridge.map_gradients(states, scores, [str(row // 4) for row in range(40)])
    np.testing.assert_allclose(fitted[0], (whiten @ weights)[:, 0], rtol=1e-6, atol=1e-9)


def test_the_map_finds_a_planted_direction_and_shrinks_noise():
    random = np.random.default_rng(1)
    truth, states = unit(random.normal(size=60)), random.normal(size=(200, 60))
    targets = np.column_stack([states @ truth, random.normal(size=200)])
    signal, noise = ridge.map_gradients(states, targets, [str(row // 10) for row in range(200)])
    assert unit(signal) @ truth > 0.99
    assert np.linalg.norm(noise) < 0.2 * np.linalg.norm(signal)


def test_colour_vectors_keep_their_definitions():
    random = np.random.default_rng(2)
    vectors = LayerVectors({colour: random.normal(1, 1, 32).astype(np.float32) for colour in COLOURS})
    np.testing.assert_allclose(vectors.shared_direction, unit(np.mean(list(vectors.full.values()), axis=0)), atol=1e-6)
    for colour in COLOURS:
        shared, residual = vectors.vector("shared", colour), vectors.vector("residual", colour)
        np.testing.assert_allclose(shared + residual, vectors.full[colour], atol=1e-6)
        assert residual @ vectors.shared_direction == pytest.approx(0, abs=1e-5)
    difference = vectors.vector("axis", "blue") - vectors.vector("axis", "yellow")
    np.testing.assert_allclose(difference, vectors.full["blue"] - vectors.full["yellow"], atol=1e-6)
    assert vectors.project(difference)["axis"] == pytest.approx(np.linalg.norm(difference))


def test_fewer_steps_than_rows_still_reach_the_map(monkeypatch):
    random = np.random.default_rng(3)
    states, questions = random.normal(size=(300, 200)), [str(row // 10) for row in range(300)]
    targets = states[:, :1] + random.normal(size=(300, 1))
    exact = ridge.map_gradients(states, targets, questions)
    monkeypatch.setattr(ridge, "STEPS", 60)
    np.testing.assert_allclose(ridge.map_gradients(states, targets, questions), exact, atol=1e-6)
