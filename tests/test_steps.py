"""Steps: each operation against plain NumPy, the shape rules, evaluation, and the model."""

import inspect
import pickle
import re
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.special import softmax

from pcfast._steps import StepModel, evaluate, source, step
from pcfast._steps.operations import OPERATIONS

RNG = np.random.default_rng(0)
A, B, ONE = RNG.normal(size=(300, 3)), RNG.normal(size=(300, 2)), RNG.normal(size=(300, 1))
POINTS, VALUES, V = RNG.normal(size=(20, 3)), RNG.normal(size=(20, 2)), np.array([-1.0, 0.5, 2.0])
SQUARES = cdist(A, POINTS, "sqeuclidean")
FADING = np.sqrt(np.maximum(np.sort(SQUARES)[:, [4]] - SQUARES, 0))
FADING /= FADING.sum(axis=1, keepdims=True)

CASES = [
    ("constant", [B], {"values": V}, np.tile(V, (300, 1))),
    ("take", [A], {"columns": [2, 0, 2]}, A[:, [2, 0, 2]]),
    ("concat", [A, B, ONE], {}, np.hstack([A, B, ONE])),
    ("add", [ONE, A, A], {}, ONE + 2 * A),
    ("multiply", [A, ONE], {}, A * ONE),
    ("scatter_add", [A, B], {"columns": [2, 0]}, A + B @ [[0, 0, 1], [1, 0, 0]]),
    ("affine", [A], {"center": V, "scale": 2, "shift": -V}, 2 * A - 3 * V),
    ("affine", [ONE], {"center": 1.0, "scale": V}, (ONE - 1) * V),
    ("clip", [A], {"low": V - 1, "high": 1.5}, np.minimum(np.maximum(A, V - 1), 1.5)),
    ("clip", [A], {"high": 0}, np.minimum(A, 0)),
    ("soft_clip", [A], {"low": -1.0, "high": np.inf, "margin": 1e-9}, np.maximum(A, -1)),
    ("arcsinh", [A], {}, np.log(A + np.hypot(A, 1))),
    ("square", [A], {}, A * A),
    ("sqrt", [A * A], {}, abs(A)),
    ("exp", [A], {}, np.e**A),
    ("fill", [np.where(A > 0, np.nan, A), ONE], {}, np.where(A > 0, ONE, A)),
    ("log", [np.exp(A)], {}, A),
    ("row_max", [A], {}, np.sort(A)[:, -1:]),
    ("softmax", [1000 + A], {}, softmax(A, axis=1)),
    ("normalize", [A], {"order": 1, "epsilon": 0}, A / abs(A).sum(axis=1, keepdims=True)),
    ("normalize", [B], {"order": 2, "epsilon": 1}, B / np.maximum(np.hypot(*B.T), 1)[:, None]),
    ("matmul", [A], {"weights": VALUES[:3], "bias": [1, 2]}, A @ VALUES[:3] + [1, 2]),
    (
        "rbf",
        [A],
        {"landmarks": POINTS, "coefficients": VALUES, "gamma": 0.3},
        np.exp(-0.3 * SQUARES) @ VALUES,
    ),
    (
        "neighbors",
        [A],
        {"anchors": POINTS, "values": VALUES, "count": 4, "tolerance": 1e-20},
        FADING @ VALUES,
    ),
]


def apply(op, arrays, params):
    given = {source("x", array.shape[1]): array for array in arrays}
    node = step(op, *given, **params)
    return node, evaluate([node], given)[0]


@pytest.mark.parametrize(("op", "arrays", "params", "expected"), CASES, ids=[case[0] for case in CASES])
def test_an_operation_gives_its_formula_row_by_row(op, arrays, params, expected):
    frozen = [np.broadcast_to(array, array.shape) for array in arrays]
    node, found = apply(op, frozen, params)
    assert found.shape == expected.shape == (300, node.width)
    assert_allclose(found, expected, atol=1e-9)
    assert_allclose(apply(op, [array[7:8] for array in frozen], params)[1], expected[7:8], atol=1e-9)


def test_every_operation_is_tested_and_documented_and_hides_no_constant():
    page = Path(__file__).parents[1] / "docs" / "saving.md"
    table = page.read_text("utf-8").split("\n## Steps\n")[1].split("\n## ")[0]
    documented = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\|([^|]*)\|", table, re.MULTILINE)))
    assert {case[0] for case in CASES} == set(OPERATIONS) == set(documented) - {"source"}
    for operation in OPERATIONS.values():
        parameters = inspect.signature(operation.function).parameters.values()
        assert all(each.default is None or each.default is each.empty for each in parameters)


def test_soft_bounds_keep_the_order_strictly_inside():
    bent = apply("soft_clip", [np.sort(ONE, axis=0)], {"low": 0, "high": 1, "margin": 1e-2})[1][:, 0]
    assert (np.diff(np.r_[0, bent, 1]) > 0).all()


def test_anchors_that_tie_share_the_weight():
    params = {"anchors": np.ones((20, 3), np.float32), "values": VALUES, "count": 4, "tolerance": 1e-4}
    assert_allclose(apply("neighbors", [A[:2]], params)[1], [VALUES.mean(axis=0)] * 2)


def test_precision_follows_promotion():
    single = A.astype(np.float32)
    assert apply("affine", [single], {"center": single[0], "scale": np.float64(2)})[1].dtype == np.float32
    assert apply("affine", [single], {"center": single[0], "scale": V})[1].dtype == np.float64


@pytest.mark.parametrize(
    ("op", "widths", "params"),
    [
        ("eval", [3], {}),
        ("log", [3, 3], {}),
        ("log", [3], {"base": 2}),
        ("concat", [], {}),
        ("add", [3, 2], {}),
        ("affine", [2], {"scale": [1.0]}),
        ("affine", [1], {"scale": [1.0, 2.0], "shift": V}),
        ("affine", [3], {"scale": V[None]}),
        ("affine", [3], {"scale": "2"}),
        ("take", [3], {"columns": [3]}),
        ("take", [3], {"columns": [-1]}),
        ("take", [3], {"columns": [1.0]}),
        ("take", [3], {}),
        ("scatter_add", [3, 2], {"columns": [1, 1]}),
        ("scatter_add", [3, 2], {"columns": [1]}),
        ("matmul", [3], {"weights": VALUES}),
        ("matmul", [20], {"weights": VALUES, "bias": V}),
        ("normalize", [3], {"order": 3, "epsilon": 0}),
        ("soft_clip", [3], {"low": 0, "high": 1, "margin": 0}),
        ("rbf", [2], {"landmarks": POINTS, "coefficients": VALUES, "gamma": 1}),
        ("rbf", [3], {"landmarks": POINTS, "coefficients": VALUES[1:], "gamma": 1}),
        ("rbf", [3], {"landmarks": POINTS, "coefficients": VALUES, "gamma": -1}),
        ("neighbors", [3], {"anchors": POINTS, "values": VALUES, "count": 20, "tolerance": 1e-4}),
    ],
)
def test_an_inconsistent_step_is_refused(op, widths, params):
    with pytest.raises(ValueError, match=repr(op)):
        step(op, *(source("x", width) for width in widths), **params)


def test_evaluation_starts_from_any_step():
    x = source("x", 3)
    inner = step("square", x)
    outer = step("add", inner, inner)
    assert_array_equal(evaluate([outer, inner, x], {x: A}), [2 * A**2, A**2, A])
    assert_array_equal(evaluate([outer], {inner: A}), [2 * A])
    assert_array_equal(evaluate([outer], {x: A}), [2 * A**2])
    with pytest.raises(ValueError, match="'x' is needed"):
        evaluate([outer], {})
    with pytest.raises(ValueError, match=r"shape \(300, 2\)"):
        evaluate([outer], {x: B})


def test_a_long_chain_frees_its_values_and_pickles():
    node = source("scores", 3)
    for _ in range(2000):
        node = step("affine", node, shift=1)
    model = pickle.loads(pickle.dumps(StepModel(node)))
    rows = SimpleNamespace(scores=A)
    assert_allclose(model.predict(rows, 1), A + 2000)
    tracemalloc.start()
    model.predict(rows, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * A.nbytes


def test_a_model_reads_its_sources_by_name_on_any_number_of_threads():
    rows = SimpleNamespace(scores=RNG.normal(size=(5000, 1)), features=RNG.normal(size=(5000, 3)))
    model = StepModel(step("add", source("scores", 1), source("features", 3), source("scores", 1)))
    assert model.widths == {"scores": 1, "features": 3}
    for n_threads in 1, 3:
        assert_array_equal(model.predict(rows, n_threads), rows.scores + rows.features + rows.scores)
    for other in source("scores", 2), source("labels", 1):
        with pytest.raises(ValueError, match="sources must be among"):
            StepModel(step("concat", source("scores", 1), other))
