"""Black boxes on the user's own rows: what they are given, and which libraries' models serve."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from raw_rows import bookings, reviews
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_blobs
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC

from pcfast import CombinedClassifier, CombinedRegressor, PredictorCombiner, combine, load, save
from pcfast.references import BlackBoxError
from pcfast.references.black_box import call_in_batches
from pcfast.references.interfaces import CLASS_METHODS, votes_by_class

TABLE, PRICE = bookings(200)
Y = np.where(np.arange(200) < 60, PRICE, np.nan)
X = np.random.default_rng(0).normal(size=(40, 3))
CODES = pd.DataFrame(
    {"zone": np.arange(200) % 5, "room size": PRICE / 10, "city": TABLE.city.astype("category")}
)


def outputs(box, rows=X):
    return call_in_batches("box", box, rows, None, CLASS_METHODS).values


@pytest.mark.parametrize(
    "form",
    [
        lambda table: table.set_axis(range(2000, 0, -1)),
        lambda table: pl.from_pandas(table.drop(columns="floor")),
        pa.Table.from_pandas,
        lambda table: table.note,
        lambda table: list(table.note),
        lambda table: table.to_dict("records"),
        lambda table: table[["guests"]].to_numpy(),
        lambda table: scipy.sparse.coo_matrix(table[["guests"]].to_numpy()),
    ],
)
def test_black_boxes_get_the_rows_as_they_came(form):
    table, price = bookings(2000)
    rows, seen = form(table), []

    def box(batch):
        seen.append(batch)
        return np.arange(batch.shape[0] if hasattr(batch, "shape") else len(batch))

    y = np.where(np.arange(2000) < 20, price, np.nan)
    PredictorCombiner(predictor=box).fit(rows, y)
    CombinedRegressor(box, references=[box]).fit(rows, y).predict(rows)
    assert len(seen) == 10
    for batch in seen[::2]:
        assert type(batch) is type(rows)
        if hasattr(rows, "equals"):
            assert batch.equals(rows[:1024])
        elif isinstance(rows, list):
            assert repr(batch[:50]) == repr(rows[:50])
        else:
            assert batch.dtype == rows.dtype


def test_a_black_box_that_writes_to_its_rows_changes_nothing():
    def box(rows):
        rows["guests"] *= 10
        return rows.pop("guests")

    table = TABLE.copy()
    model = CombinedRegressor(box, references=[box]).fit(table, Y)
    assert_allclose(model.predict(table), model.result_.scores)
    pd.testing.assert_frame_equal(table, TABLE)


def codes_as_text():
    text = make_pipeline(
        FunctionTransformer(lambda rows: rows.astype(str)), OneHotEncoder(handle_unknown="ignore")
    )
    return make_pipeline(make_column_transformer((text, ["zone"])), Ridge()), CODES


def on_polars():
    step = FunctionTransformer(lambda rows: rows.select(pl.col("room size").sqrt()).fill_nan(0))
    return make_pipeline(step, Ridge()), pl.from_pandas(CODES)


def lightgbm():
    return pytest.importorskip("lightgbm").LGBMRegressor(n_estimators=5, verbose=-1, n_jobs=1), CODES


def xgboost():
    return pytest.importorskip("xgboost").XGBRegressor(
        n_estimators=5, enable_categorical=True, n_jobs=1
    ), CODES


def catboost():
    options = {"cat_features": ["zone"], "verbose": 0, "allow_writing_files": False, "thread_count": 1}
    return pytest.importorskip("catboost").CatBoostRegressor(5, **options), CODES.drop(columns="city")


@pytest.mark.parametrize("make", [codes_as_text, on_polars, lightgbm, xgboost, catboost])
def test_a_model_gives_the_same_as_passing_its_scores(make):
    model, rows = make()
    model.fit(rows, PRICE + 30 * CODES.zone.to_numpy())
    expected = combine(model.predict(rows), y=Y, X=rows, task="regression").scores
    assert_allclose(PredictorCombiner(predictor=model, task="regression").fit_predict(rows, Y), expected)
    assert_allclose(CombinedRegressor(model).fit(rows, Y).predict(rows[:1]), expected[:1], rtol=1e-5)
    if make in (lightgbm, xgboost):
        booster = model.booster_ if make is lightgbm else model.get_booster()
        assert_allclose(outputs(booster, rows)[:, 0], model.predict(rows))


@pytest.mark.parametrize("n_classes", [3, 5])
def test_one_against_one_scores_become_class_scores(n_classes):
    rows, classes = make_blobs(400, centers=n_classes, cluster_std=2.5, random_state=1)
    pairwise, by_class = (
        SVC(decision_function_shape=shape).fit(rows[:100], classes[:100]) for shape in ("ovo", "ovr")
    )
    assert_allclose(votes_by_class(pairwise.decision_function(rows)), by_class.decision_function(rows))
    wrapped = GridSearchCV(make_pipeline(StandardScaler(), pairwise), {}, cv=2).fit(rows[:100], classes[:100])
    rows, classes = rows[100:], classes[100:]
    y = np.where(np.arange(300) < 20, classes, np.nan)
    for svc in pairwise, wrapped:
        for model in PredictorCombiner(predictor=svc), CombinedClassifier(svc.decision_function):
            assert model.fit(rows, y).score(rows, classes) >= svc.score(rows, classes) - 0.02


@pytest.fixture
def torch():
    module = pytest.importorskip("torch")
    module.manual_seed(0)
    return module


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["tuple", "dict", "program", "exported", "frozen", "quantised", "half"])
def test_other_torch_models_serve(torch, kind):
    net, inputs = (
        torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.Dropout()).eval(),
        torch.tensor(X).float(),
    )
    expected = net(inputs).detach()
    if kind in ("tuple", "dict"):
        net.register_forward_hook(
            lambda _, given, out: (out, given) if kind == "tuple" else {"h": given, "logits": out}
        )
    elif kind in ("program", "exported"):
        net = torch.export.export(net, (inputs,), dynamic_shapes=[{0: torch.export.Dim("rows")}])
        net = net if kind == "program" else net.module()
    elif kind == "frozen":
        net = torch.jit.freeze(torch.jit.script(net))
    elif kind == "quantised":
        net = torch.ao.quantization.quantize_dynamic(net, {torch.nn.Linear})
    else:
        net = net.bfloat16()
    for rows in X, pd.DataFrame(X), inputs:
        assert_allclose(outputs(net, rows), expected, atol=0.05 if kind in ("quantised", "half") else 1e-6)


def test_a_module_with_its_own_train_is_left_as_it_was(torch):
    class Noisy(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.noise, self.linear, self.norm = 1.0, torch.nn.Linear(3, 1), torch.nn.BatchNorm1d(1).eval()

        def train(self, mode=True):
            super().train(mode)
            self.noise = float(mode)

        def forward(self, rows):
            return self.linear(rows) + self.noise * torch.randn(len(rows), 1)

    net = Noisy()
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(outputs, [net] * 40):
            assert_allclose(found, net.linear(torch.tensor(X).float()).detach())
    assert (net.noise, net.training, net.linear.training, net.norm.training) == (1.0, True, True, False)


def test_rows_may_be_a_tensor(torch):
    rows = torch.tensor(X, requires_grad=True).bfloat16()
    model = CombinedRegressor(torch.nn.Linear(3, 1)).fit(rows, X[:, 0])
    assert model.score(rows, X[:, 0]) > 0.9


def test_whole_numbers_stay_so_only_for_an_embedding(torch):
    tokens, bag, linear = np.arange(12).reshape(4, 3), torch.nn.EmbeddingBag(12, 2), torch.nn.Linear(3, 2)
    assert_allclose(outputs(bag, tokens), bag(torch.tensor(tokens)).detach())
    assert_allclose(outputs(linear, tokens), linear(torch.tensor(tokens).float()).detach())


def test_a_hugging_face_pipeline_gives_a_column_for_each_label(torch):
    transformers, tokenizers = pytest.importorskip("transformers"), pytest.importorskip("tokenizers")
    texts, mood = reviews(40)
    words = sorted({"?", *" ".join(texts).split()})
    splitter = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({word: i for i, word in enumerate(words)}, "?")
    )
    splitter.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    sizes = {"dim": 8, "n_layers": 1, "n_heads": 1, "hidden_dim": 8, "initializer_range": 1.0}
    config = transformers.DistilBertConfig(vocab_size=len(words), id2label={0: "UP", 1: "DOWN"}, **sizes)
    pipeline = transformers.TextClassificationPipeline(
        model=transformers.DistilBertForSequenceClassification(config).eval(),
        tokenizer=transformers.PreTrainedTokenizerFast(tokenizer_object=splitter, model_max_length=16),
    )
    up = [best["score"] if best["label"] == "UP" else 1 - best["score"] for best in pipeline(texts)]
    assert_allclose(outputs(pipeline, pd.Series(texts))[:, 0], up, atol=1e-6)
    assert_allclose(outputs(lambda rows: pipeline(rows, top_k=None), texts)[:, 1], up, atol=1e-6)
    model = CombinedClassifier(pipeline).fit(texts, np.where(mood > 0, "up", "down"))
    assert_array_equal(model.classes_, ["down", "up"])
    assert model.predict_proba(["great " * 600]).shape == (1, 2)
    with pytest.raises(BlackBoxError, match="top_k=None"):
        outputs(lambda rows: pipeline(rows), texts)


def test_lightgbm_gets_its_own_columns_although_it_renames_them():
    model, rows = lightgbm()
    model.fit(rows, PRICE)
    assert_array_equal(outputs(model, rows.iloc[:, ::-1].assign(extra=1)), outputs(model, rows))


def test_an_output_that_keeps_the_rows_labels_is_matched_by_them():
    rows = CODES.sample(frac=1, random_state=0)
    size = rows["room size"]
    for box in lambda rows: size.sort_values(), lambda rows: pd.Series(size.to_numpy()):
        assert_array_equal(outputs(box, rows)[:, 0], size)
    models = [
        CombinedRegressor(lambda rows: rows.zone, references=vendor).fit(CODES, Y)
        for vendor in (
            lambda rows: rows["room size"][rows.zone > 0],
            lambda rows: rows["room size"].where(rows.zone > 0),
        )
    ]
    for some in CODES, CODES[:1]:
        assert_array_equal(models[0].predict(some), models[1].predict(some))


def test_named_outputs_may_come_in_any_order(tmp_path):
    def service(rows):
        """Lists the likeliest class first."""
        chances = 1 / (1 + np.exp(-rows[:, 0]))
        return [{"up": p, "down": 1 - p} if p > 0.5 else {"down": 1 - p, "up": p} for p in chances]

    rows = np.random.default_rng(0).normal(size=(1100, 2))
    rows[[0, 1024], 0] = 2, -2
    y = np.where(rows[:, 0] > 0, "up", "down").astype(object)
    y[60:] = None
    for box in service, lambda rows: pd.DataFrame(service(rows)):
        save(CombinedClassifier(box, references=[box]).fit(rows, y), tmp_path / "model")
        model = load(tmp_path / "model", predictor=box, references=[box])
        assert np.mean(model.predict(rows[1024:]) == np.where(rows[1024:, 0] > 0, "up", "down")) > 0.95
        assert_allclose(model.predict_proba(rows[1024:]), model.result_.scores[1024:], atol=1e-6)


def test_a_black_box_may_answer_with_labels(tmp_path):
    rng = np.random.default_rng(0)
    truth, rows = rng.choice(["a", "b", "c"], 1100), np.arange(1100.0)[:, None]
    truth[1024:] = "c"  # the last batch shows one label

    def answers(labels):
        return lambda rows: labels[rows[:, 0].astype(int)].tolist()

    guesses = np.where(rng.random(1100) < 0.5, truth, rng.choice(["a", "b", "c"], 1100)).astype(object)
    verdicts = np.where(rng.random(1100) < 0.8, np.char.upper(truth), None)
    boxes = {"predictor": answers(guesses), "references": [answers(verdicts)]}
    model = CombinedClassifier(**boxes, features=np.zeros_like).fit(rows, [*truth[:150], *[None] * 950])
    assert np.mean(guesses == truth) < 0.7 < 0.85 < model.score(rows, truth)
    save(model, tmp_path / "model")
    model = load(tmp_path / "model", features=np.zeros_like, **boxes)
    for row in range(8):
        assert_allclose(model.predict_proba(rows[[row]]), model.result_.scores[[row]], atol=1e-6)
    verdicts[:2], guesses[:2] = ("NEW", None), "a"
    assert_allclose(*model.predict_proba(rows[:2]))
    guesses[0] = "new"
    with pytest.raises(BlackBoxError, match="'new', which it never gave"):
        model.predict(rows[:1])
    with pytest.raises(BlackBoxError, match="too many for labels"):
        outputs(lambda rows: rows[:, 0].astype(str), rows)
