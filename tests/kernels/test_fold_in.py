import numpy as np

from helpers import dense_phi, fit, planted
from urnlda.kernels.fold_in import ROUNDS, Histories, fold_in, largest


def test_fold_in_equals_dense_em():
    fitted = fit(planted(), model__topics=7, training__sweeps=20)
    rows, amounts = np.array([0, 3, 40, 77]), np.array([1.0, 2.5, 0.25, 4.0])
    phi, alpha = dense_phi(fitted)[:, fitted.items[rows]], fitted.fit.alpha
    for cap in (100.0, 2.0):
        theta, scaled = np.full(7, 1 / 7), amounts * min(1, cap / amounts.sum())
        for _ in range(ROUNDS):
            theta = theta * (phi @ (scaled / (theta @ phi))) + alpha
            theta /= theta.sum()
        history = Histories(np.array([0, 4]), rows, amounts)
        np.testing.assert_allclose(
            fold_in(history, 0, fitted.rows, fitted.topics.arrays, cap), theta
        )


def test_ties_go_to_the_earlier_place():
    assert largest(np.array([1.0, 3.0, 2.0, 3.0, 2.0]), 3).tolist() == [1, 3, 2]
