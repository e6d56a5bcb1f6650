"""`Nystroem` and `rbf_kernel` in the places of scikit-learn's own."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import kernel_approximation
from sklearn.base import clone
from sklearn.datasets import make_circles
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import pairwise
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.utils import estimator_checks

from pcfast import Nystroem, rbf_kernel

X, LABELS = make_circles(120, noise=0.08, factor=0.4, random_state=0)
NEW = make_circles(40, noise=0.1, random_state=1)[0]


# None is excused. scikit-learn itself skips the array API check unless SCIPY_ARRAY_API=1 is set.
@estimator_checks.parametrize_with_checks(
    [Nystroem(), Nystroem(n_components=5, gamma=None, landmarks="random")]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "name",
    [
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_global_output_transform_pandas",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_get_feature_names_out_error",
    ],
)
def test_checks_of_column_names(name):
    getattr(estimator_checks, name)("Nystroem", Nystroem(n_components=5))


def test_grid_search_tunes_it_inside_a_pipeline():
    pipeline = make_pipeline(Nystroem(n_components=20), RidgeClassifier())
    search = GridSearchCV(pipeline, {"nystroem__gamma": [1e-6, "median"]}, cv=3).fit(X, LABELS)
    assert search.best_params_ == {"nystroem__gamma": "median"}
    assert search.best_score_ > 0.95


def test_clone_refits_to_the_same_features_and_pickle_keeps_them():
    fitted = Nystroem(landmarks=X[:10]).fit(X)
    assert not hasattr(clone(fitted), "components_")
    for other in clone(fitted).fit(X), pickle.loads(pickle.dumps(fitted)):
        np.testing.assert_array_equal(other.transform(NEW), fitted.transform(NEW))


def test_data_frames_keep_their_index_and_are_matched_by_column():
    frame = pd.DataFrame(X, columns=["a", "b"], index=np.arange(120)[::-1])
    fitted = Nystroem(n_components=3).set_output(transform="pandas").fit(frame)
    features = fitted.transform(frame[["b", "a"]])
    assert list(features.columns) == ["nystroem0", "nystroem1", "nystroem2"]
    assert features.index.equals(frame.index)
    np.testing.assert_array_equal(features, Nystroem(n_components=3).fit_transform(X))
    with pytest.raises(ValueError, match="column labels of X do not match"):
        fitted.transform(frame.rename(columns={"a": "c"}))


@pytest.mark.parametrize("gamma", [None, 3.0])
def test_on_scikit_learns_landmarks_it_gives_the_same_kernel(gamma):
    theirs = kernel_approximation.Nystroem(gamma=gamma, n_components=12, random_state=0).fit(X)
    ours = Nystroem(gamma=gamma, landmarks=theirs.components_).fit(X)
    found, expected = (each.transform(NEW) @ each.transform(X).T for each in (ours, theirs))
    np.testing.assert_allclose(found, expected, atol=1e-9)
    by_hand = pairwise.rbf_kernel(NEW, ours.components_, ours.gamma_) @ ours.normalization_.T
    np.testing.assert_allclose(ours.transform(NEW), by_hand, atol=1e-9)


@pytest.mark.parametrize("random_state", [None, 1, np.random.RandomState(0)])
def test_it_takes_scikit_learns_arguments(random_state):
    arguments = {
        "kernel": "rbf",
        "gamma": 2.0,
        "n_components": 60,
        "random_state": random_state,
        "n_jobs": -1,
    }
    for kind in kernel_approximation.Nystroem, Nystroem:
        features = kind(**arguments).fit_transform(X)
        assert features.shape == (120, 60)
        assert np.abs(features @ features.T - pairwise.rbf_kernel(X, gamma=2.0)).mean() < 1e-3


def test_what_only_scikit_learn_supports_is_refused():
    with pytest.raises(ValueError, match="kernel must be one of 'rbf'"):
        Nystroem("poly").fit(X)
    with pytest.raises(TypeError, match="X is sparse"):
        Nystroem().fit(sparse.csr_array(X))
    with pytest.raises(ValueError, match="gamma must be a finite number above 0"):
        rbf_kernel(X, gamma=0)


@pytest.mark.parametrize("dtypes", [("f4", "f4"), ("f4", "f8"), ("f8", "f8"), ("i8", "i8")])
@pytest.mark.parametrize("gamma", [None, 0.3])
def test_rbf_kernel_matches_scikit_learns(dtypes, gamma):
    x, y = (3 * X).astype(dtypes[0]), (3 * NEW).astype(dtypes[1])
    for arguments in (x, y), (x,):
        found, expected = rbf_kernel(*arguments, gamma=gamma), pairwise.rbf_kernel(*arguments, gamma=gamma)
        np.testing.assert_allclose(found, expected, atol=1e-5 if "f4" in dtypes else 1e-12, rtol=0)
        assert found.dtype == expected.dtype


@pytest.mark.parametrize(("kernel", "gamma"), [(rbf_kernel, "auto"), (partial(rbf_kernel, gamma=2.0), 2.0)])
def test_rbf_kernel_serves_as_the_kernel_of_an_svc(kernel, gamma):
    ours = pickle.loads(pickle.dumps(clone(SVC(kernel=kernel, tol=1e-9)).fit(X, LABELS)))
    expected = SVC(gamma=gamma, tol=1e-9).fit(X, LABELS).decision_function(NEW)
    np.testing.assert_allclose(ours.decision_function(NEW), expected, atol=1e-5)
