import numpy as np
import pytest

from helpers import dense_phi, fit, planted
from urnlda.kernels.fold_in import ROUNDS, Histories, fold_in, largest


@pytest.mark.parametrize(("topics", "cap"), [(7, 100.0), (7, 2.0), (70, 100.0)])
def test_fold_in_equals_dense_em_on_short_and_long_rows(topics, cap):
    fitted = fit(planted(), model__topics=topics, training__sweeps=20)
    rows, amounts = np.array([0, 3, 40, 77, 99]), np.array([1.0, 2.5, 0.25, 4.0, 1.0])
    phi, alpha = dense_phi(fitted)[:, fitted.items[rows]], fitted.fit.alpha
    theta, scaled = np.full(topics, 1 / topics), amounts * min(1, cap / amounts.sum())
    for _ in range(ROUNDS):
        theta = theta * (phi @ (scaled / (theta @ phi))) + alpha
        theta /= theta.sum()
    history = Histories(np.array([0, 5]), rows, amounts)
    found = fold_in(history, 0, fitted.rows, fitted.topics.arrays, cap)
    np.testing.assert_allclose(found, theta, rtol=1e-4)


def test_ties_go_to_the_earlier_place():
    assert largest(np.array([1.0, 3.0, 2.0, 3.0, 2.0]), 3).tolist() == [1, 3, 2]
