"""The standardiser and the principal axes that the rest of the package shares."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pcfast._arrays.axes import exact_axes
from pcfast._arrays.scaling import Scaling, central_range


@pytest.mark.parametrize(("dtype", "unit"), [("f4", 1e-30), ("f4", 1e30), ("f8", 1e-290), ("f8", 1e290)])
def test_standardising_is_free_of_units(dtype, unit):
    values = np.random.default_rng(0).normal(3, 2, (2000, 100))
    given = (values * unit).astype(dtype)
    expected = (values - values.mean(axis=0)) / values.std(axis=0)
    assert_allclose(Scaling.standardising(given).apply(given), expected, atol=1e-5)


def test_columns_that_hold_only_rounding_become_zero():
    values = np.array([[0.1, 0.3, 0.0, 1.0], [0.1, 0.1 + 0.2, 1e-320, 3.0]])
    assert_array_equal(Scaling.standardising(values).apply(values), [[0, 0, 0, -1], [0, 0, 0, 1]])


def test_the_central_range_drops_tails_but_keeps_a_rare_flag():
    values = np.column_stack([np.arange(100.0), np.arange(100) == 7])
    assert_array_equal(central_range(values, 2), [[2, 0], [97, 1]])


def test_exact_axes_are_the_singular_vectors():
    rows = np.random.default_rng(0).standard_normal((50, 4), dtype=np.float32)
    axes, squares = exact_axes(rows)
    _, singular, expected = np.linalg.svd(rows.astype(float))
    assert_allclose(squares, singular**2)
    assert_allclose(abs(expected @ axes), np.eye(4), atol=1e-12)
