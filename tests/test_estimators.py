"""CombinedClassifier and CombinedRegressor: raw rows in, and scikit-learn's manners."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from raw_rows import bookings, reviews
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, TunedThresholdClassifierCV, cross_validate
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.svm import LinearSVC
from sklearn.utils import check_array
from sklearn.utils.estimator_checks import parametrize_with_checks

from pcfast import CombinedClassifier, CombinedRegressor, PredictorCombiner, ReferenceDomain, load, save
from pcfast.estimators import base

(OLD, OLD_PRICE), (TABLE, PRICE), (NEW, NEW_PRICE) = (bookings(300, seed) for seed in range(3))
LABELLED = np.arange(300) < 150
Y = np.where(LABELLED, PRICE, np.nan)


def deployed(model, y, columns=("nights",)):
    reader = make_column_transformer((SimpleImputer(), list(columns)), (OneHotEncoder(), ["member"]))
    return make_pipeline(reader, model).fit(OLD, y)


def grade(price, names=("low", "middle", "high")):
    return np.array(names)[np.digitize(price, [110, 170][-(len(names) - 1) :])]


def vendor(rows):
    """Knows what the deployed model does not, but has no answer for a single guest."""
    known = 60.0 * (rows.city == "Oslo") + 50 * rows.note.str.contains("suite", na=False)
    return known.where(rows.guests > 1)


REGRESSOR, CLASSIFIER = deployed(Ridge(), OLD_PRICE), deployed(LogisticRegression(), grade(OLD_PRICE))


def test_a_regressor_improves_on_raw_rows_with_a_reference_that_has_gaps():
    model = CombinedRegressor(REGRESSOR, references={"vendor": vendor}).fit(TABLE, Y)
    assert is_regressor(model)
    assert model.score(NEW, NEW_PRICE) > REGRESSOR.score(NEW, NEW_PRICE) + 0.2
    assert list(model.result_.relevance_by_name) == [("own", "vendor", 0)]
    expected = model.predict(NEW)
    assert_allclose([model.predict(NEW[row : row + 1])[0] for row in range(12)], expected[:12], rtol=1e-5)
    assert_allclose(model.predict(NEW.iloc[:, ::-1]), expected)
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(NEW), expected)
    assert model.score(TABLE, Y) == pytest.approx(model.score(TABLE[LABELLED], PRICE[LABELLED]))
    with pytest.raises(ValueError, match="it lacks 'city'"):
        model.predict(NEW.drop(columns="city"))


@pytest.mark.parametrize(
    "names", [("low", "middle", "high"), (30, 20, 10), (False, True), (-1.0, 1.0), ("b", "a")]
)
@pytest.mark.parametrize("kind", [LogisticRegression, LinearSVC])
def test_classes_may_be_of_any_type(names, kind):
    initial = deployed(kind(), grade(OLD_PRICE, names))
    model = CombinedClassifier(initial).fit(
        TABLE, np.where(LABELLED, grade(PRICE, names).astype(object), None)
    )
    assert is_classifier(model)
    assert_array_equal(model.classes_, initial.classes_)
    assert type(model.predict(NEW).tolist()[0]) is type(names[0])
    assert_allclose(model.predict_proba(NEW).sum(axis=1), 1)
    assert model.score(NEW, grade(NEW_PRICE, names)) > initial.score(NEW, grade(NEW_PRICE, names))


def test_labels_may_come_in_any_container():
    labels = [name if known else None for name, known in zip(grade(PRICE).tolist(), LABELLED, strict=True)]
    expected = CombinedClassifier(CLASSIFIER).fit(TABLE, labels).result_.scores
    series = pd.Series(labels)
    for y in (
        series[::-1],
        series.astype("category"),
        series.astype("string"),
        pl.Series(labels),
        list(series),
    ):
        assert_array_equal(CombinedClassifier(CLASSIFIER).fit(TABLE, y).result_.scores, expected)


def test_the_columns_of_a_callable_are_paired_with_the_labels():
    y, order = grade(PRICE), ["low", "middle", "high"]
    expected = CombinedClassifier(CLASSIFIER).fit(TABLE, y).predict_proba(NEW)

    def named(rows):
        return pd.DataFrame(CLASSIFIER.predict_proba(rows), columns=CLASSIFIER.classes_)[order]

    for model in (
        CombinedClassifier(lambda rows: CLASSIFIER.predict_proba(rows)),
        CombinedClassifier(named),
        CombinedClassifier(deployed(LogisticRegression(), grade(OLD_PRICE, (1, 2, 0)))),
        CombinedClassifier(lambda rows: named(rows).to_numpy(), classes=order),
    ):
        assert_allclose(model.fit(TABLE, y).predict_proba(NEW), expected)
    assert CombinedClassifier(CLASSIFIER.predict).fit(TABLE, y).score(NEW, grade(NEW_PRICE)) > 0.6


@pytest.mark.parametrize("kind", [LogisticRegression, LinearSVC])
def test_a_class_that_the_predictor_never_saw_is_learnt(kind):
    def with_new_class(table, price):
        return np.where(table.city == "Oslo", "nordic", grade(price))

    model = CombinedClassifier(deployed(kind(), grade(OLD_PRICE))).fit(TABLE, with_new_class(TABLE, PRICE))
    assert_array_equal(model.classes_, ["high", "low", "middle", "nordic"])
    assert np.mean(model.predict(NEW[NEW.city == "Oslo"]) == "nordic") > 0.8


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (CombinedClassifier(CLASSIFIER), grade(PRICE, ["x", "z"]), "Pass classes="),
        (CombinedClassifier(CLASSIFIER, classes=["a", "b"]), grade(PRICE), "must list 3"),
        (CombinedClassifier(CLASSIFIER), np.where(LABELLED, grade(PRICE), ""), "Put None or NaN"),
        (CombinedClassifier(CLASSIFIER), PRICE, "continuous"),
        (CombinedClassifier(CLASSIFIER), [None] * 300, "no label"),
        (CombinedRegressor(CLASSIFIER), Y, r"gives 3 column\(s\), but y has 1"),
        (CombinedRegressor(REGRESSOR), Y[:9], "y has 9 rows, but X has 300"),
        (CombinedRegressor(REGRESSOR, references={"vendor": PRICE}), Y, r"references\['vendor'\] must be"),
        (CombinedRegressor(lambda rows: rows.nights), Y, "predictor cannot be used: its output contains NaN"),
    ],
)
def test_bad_input_is_refused_by_name(model, y, message):
    with pytest.raises((TypeError, ValueError), match=message):
        model.fit(TABLE, y)


def test_texts_serve_with_and_without_an_embedding():
    (old, old_mood), (texts, mood), (new, new_mood) = reviews(20, 1), reviews(300, 2), reviews(200, 3)
    initial = make_pipeline(TfidfVectorizer(), Ridge()).fit(old, old_mood)
    unfitted = TfidfVectorizer()
    for features in None, unfitted, initial[0], lambda rows: initial[0].transform(rows).toarray():
        model = CombinedRegressor(initial, features=features).fit(texts, mood)
        assert model.score(new, new_mood) > initial.score(new, new_mood) + 0.15
    assert not hasattr(unfitted, "vocabulary_")


def test_domains_serve_beside_a_raw_table():
    sample, seen = np.random.default_rng(0).normal(size=(80, 2)), []
    charts = {"learnt": "learnt", "given": lambda rows: seen.append(rows) or rows[["guests", "member"]]}
    model = CombinedRegressor(REGRESSOR, domains=[ReferenceDomain(sample, np.sin, chart=charts)]).fit(
        TABLE, Y
    )
    pd.testing.assert_frame_equal(seen[0], TABLE)
    assert_allclose(model.predict(TABLE[:5]), model.result_.scores[:5], rtol=1e-4)


def test_a_numeric_table_with_blanks_still_shares_its_space_with_a_domain():
    rows = TABLE[["nights", "guests"]]
    domain = ReferenceDomain(OLD[["guests", "nights"]].dropna(), lambda mapped: mapped[:, 1])
    model = CombinedRegressor(lambda each: each.guests, domains=[domain]).fit(rows, Y)
    assert list(model.charts_[0]) == ["identity", "moments", "learnt"]
    assert_allclose(model.predict(rows[:30]), model.result_.scores[:30], rtol=1e-4)


@pytest.mark.parametrize("names", [("low", "middle", "high"), (False, True), None])
def test_a_saved_model_takes_its_black_boxes_again(names, tmp_path):
    kind, y = (CombinedClassifier, grade(PRICE, names)) if names else (CombinedRegressor, Y)
    initial = deployed(LogisticRegression(), grade(OLD_PRICE, names)) if names else REGRESSOR
    domains = [ReferenceDomain(np.random.default_rng(0).normal(size=(40, 2)), np.sin)]
    model = kind(initial, references={"vendor": vendor, "old": REGRESSOR}, domains=domains).fit(TABLE, y)
    save(model, path := tmp_path / "model.npz")
    loaded = load(path, domains, predictor=initial, references={"old": REGRESSOR, "vendor": vendor})
    for method in ("predict", "predict_proba" if names else "predict_interval"):
        assert_array_equal(getattr(loaded, method)(NEW), getattr(model, method)(NEW), strict=True)
    with pytest.raises(ValueError, match=r"Pass them to pcfast\.load"):
        load(path, predictor=initial).predict(NEW)
    with pytest.raises(ValueError, match="but the saved model has"):
        load(path, references=[vendor, REGRESSOR])


def test_a_transformer_that_the_model_fitted_is_not_lost_in_saving(tmp_path):
    texts, mood = reviews(100)
    boxes = {"predictor": lambda rows: [len(text) for text in rows], "features": TfidfVectorizer()}
    model = CombinedRegressor(**boxes).fit(texts, mood)
    with pytest.raises(ValueError, match=r"Keep model\.features_"):
        save(model, tmp_path / "model.npz")
    save(model.set_params(features=model.features_), tmp_path / "model.npz")
    loaded = load(tmp_path / "model.npz", **boxes | {"features": model.features_})
    assert_array_equal(loaded.predict(texts), model.predict(texts))


@pytest.mark.filterwarnings("error")
def test_the_usual_scorers_and_threshold_tuning_work():
    y = grade(PRICE, ("no", "yes"))
    model = CombinedClassifier(deployed(LogisticRegression(), grade(OLD_PRICE, ("no", "yes"))))
    scorers = ["accuracy", "balanced_accuracy", "roc_auc", "f1_macro", "neg_log_loss"]
    found = cross_validate(make_pipeline(FunctionTransformer(), model), TABLE, y, cv=2, scoring=scorers)
    assert min(found[f"test_{name}"].min() for name in scorers[:4]) > 0.6
    assert found["test_neg_log_loss"].min() > -0.45
    tuned = TunedThresholdClassifierCV(model, cv=2).fit(TABLE, y)
    assert np.mean(tuned.predict(NEW) == grade(NEW_PRICE, ("no", "yes"))) > 0.8


@pytest.mark.parametrize("kind", [CombinedRegressor, lambda model: PredictorCombiner(predictor=model)])
def test_searches_give_scores_and_never_change_the_users_model(kind):
    before, model = pickle.dumps(REGRESSOR), kind(REGRESSOR)
    assert clone(model).predictor is REGRESSOR
    grid = [{"predictor": [REGRESSOR, FrozenEstimator(REGRESSOR)]}, {"predictor__ridge__alpha": [7]}]
    search = GridSearchCV(model, grid, cv=2, error_score="raise", refit=False).fit(TABLE, PRICE)
    assert search.cv_results_["mean_test_score"].min() > 0.5
    assert model.set_params(predictor__ridge__alpha=7).predictor[-1].alpha == 7
    assert pickle.dumps(REGRESSOR) == before


def test_an_unfitted_predictor_is_judged_out_of_fold():
    rng = np.random.default_rng(0)
    rows, noise, memoriser = rng.normal(size=(200, 3)), rng.normal(size=200), KNeighborsRegressor(1)
    model = CombinedRegressor(memoriser).fit(rows[:100], noise[:100])
    assert model.score(rows[100:], noise[100:]) > -0.5  # the neighbour's own is about -1
    assert "a copy was trained on the 100 labelled rows" in str(model.result_)
    assert not hasattr(memoriser, "n_samples_fit_")


def test_groups_and_weights_are_routed_to_the_combination(monkeypatch):
    seen, combine = [], base.combine
    monkeypatch.setattr(base, "combine", lambda *a, **options: seen.append(options) or combine(*a, **options))
    params = {"groups": np.arange(300) // 3, "sample_weight": 1 + np.arange(300) // 3 % 2}
    with sklearn.config_context(enable_metadata_routing=True):
        model = (
            CombinedRegressor(REGRESSOR)
            .set_fit_request(sample_weight=True)
            .set_score_request(sample_weight=True)
        )
        found = cross_validate(model, TABLE, PRICE, cv=GroupKFold(2), params=params, return_indices=True)
    for options, train in zip(seen, found["indices"]["train"], strict=True):
        for name, values in params.items():
            assert_array_equal(options[name], values[train])


def test_the_combiner_takes_weights_too():
    weights = np.arange(300) < 100
    found = PredictorCombiner(predictor=REGRESSOR).fit_predict(TABLE, Y, sample_weight=weights)
    assert_allclose(
        found, PredictorCombiner(predictor=REGRESSOR).fit_predict(TABLE, np.where(weights, Y, np.nan))
    )


def test_an_embedding_for_each_token_is_refused():
    model = CombinedRegressor(
        lambda texts: [*map(len, texts)], features=lambda texts: [[[0.5]] * len(t) for t in texts]
    )
    with pytest.raises(ValueError, match="output of features is not a rectangular"):
        model.fit(*reviews(20))


def test_intervals_cover_new_rows():
    model = CombinedRegressor(REGRESSOR, references=[vendor]).fit(TABLE, Y)
    for coverage in 0.5, 0.9:
        low, high = model.predict_interval(NEW, coverage=coverage).T
        assert np.mean((low <= NEW_PRICE) & (high >= NEW_PRICE)) == pytest.approx(coverage, abs=0.1)


def row_sums(rows):
    return check_array(rows).sum(axis=1)


# A repeated row falls into several folds, where a weighted row falls into one.
FOLDS = dict.fromkeys(
    [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")], "cross-validation"
)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(
    [CombinedClassifier(LogisticRegression()), CombinedRegressor(Ridge()), CombinedRegressor(row_sums)],
    expected_failed_checks=lambda _: FOLDS,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
