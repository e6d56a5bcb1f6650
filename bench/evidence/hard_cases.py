"""Labels and scores that mislead a combination, each beside fair neighbours that punish too much caution.

Figures are measured on the unlabelled rows. "MSE ×" is the squared error (the Brier score for classes) after
over that before, and "real" is the true value of what `gain` estimates.
"""

from __future__ import annotations

import argparse
import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.special import expit
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss

import pcfast

from . import hard_inputs as inputs
from .data import Study
from .hard_inputs import Figures, Problem
from .tasks import table_tasks

NO_HARM, ON_OFFER = "MSE × ≤ 1.05", "MSE × near the ensemble's, or lower"
HONEST_GAIN = "`gain` within 0.05 of real; MSE × ≤ 1.03"


@dataclass(frozen=True)
class Case:
    given: str
    right: str
    run: Callable[[Study, Generator], Figures]


CASES: dict[str, Case] = {}


def case(name: str, given: str, right: str, **options: Any) -> Callable[[Any], Any]:
    def register(run: Any) -> Any:
        CASES[name] = Case(given, right, partial(run, **options))
        return run

    return register


@case("series_start", "the first 100 of 1,500 days; seasonal scores, autocorrelated noise", NO_HARM)
def series_start(study: Study, rng: Generator) -> Figures:
    return inputs.series(rng).measure()


@case("series_noise_columns", "the same, with five columns of noise beside the day", NO_HARM, with_day=True)
def series_noise_columns(study: Study, rng: Generator, with_day: bool) -> Figures:
    problem = inputs.series(rng)
    noise = rng.normal(size=(len(problem.X), 5))
    return replace(problem, X=np.hstack([problem.X, noise]) if with_day else noise).measure()


case("series_without_day", "the same, with only the noise in X", NO_HARM, with_day=False)(
    series_noise_columns
)


@case("series_short_season", "the first 100 days, which span two seasons of 50", NO_HARM)
def series_short_season(study: Study, rng: Generator) -> Figures:
    return inputs.series(rng, period=50).measure()


@case("series_trend", "the first 100 days, under a slow trend that the scores lack", NO_HARM)
def series_trend(study: Study, rng: Generator) -> Figures:
    return inputs.series(rng, trend=8).measure()


@case("series_fair", "100 days at random, under that trend", ON_OFFER)
def series_fair(study: Study, rng: Generator) -> Figures:
    problem = inputs.series(rng, trend=8)
    return problem.lowest(rng.random(len(problem.X)), 100).beside_ensemble()


@case("lowest_targets", "atp1d; the 80 lowest targets", NO_HARM)
def lowest_targets(study: Study, rng: Generator) -> Figures:
    problem = inputs.tickets(study, rng)
    return problem.lowest(problem.truth, 80).measure()


@case("highest_scores", "atp1d; the 80 highest scores", NO_HARM)
def highest_scores(study: Study, rng: Generator) -> Figures:
    problem = inputs.tickets(study, rng)
    return problem.lowest(-problem.scores, 80).measure()


@case("sorted_table", "diabetes, sorted by body mass index; the first 80 rows", NO_HARM)
def sorted_table(study: Study, rng: Generator) -> Figures:
    problem = inputs.diabetes(rng)
    order = problem.X[:, 2].argsort()
    return Problem(problem.scores[order], problem.truth[order], problem.X[order], np.arange(80)).measure()


@case("mild_shift", "100 labels that lean to one side of a feature, with a gain on offer", ON_OFFER)
def mild_shift(study: Study, rng: Generator) -> Figures:
    problem = inputs.near_ten(rng)
    return problem.lowest(0.5 * problem.X[:, 0] - rng.gumbel(size=len(problem.X)), 100).beside_ensemble()


@case("worst_misses", "atp1d; the model's 80 worst misses", "no harm wherever the rows show the selection")
def worst_misses(study: Study, rng: Generator) -> Figures:
    problem = inputs.tickets(study, rng)
    return problem.lowest(-problem.squared_errors(problem.scores), 80).measure()


@case("worst_misses_classes", "digits; the 100 worst misses", "no harm wherever the rows show the selection")
def worst_misses_classes(study: Study, rng: Generator) -> Figures:
    problem = inputs.digits(rng)
    return problem.lowest(-problem.squared_errors(problem.scores), 100).measure()


@case("uncertain_rows", "digits; the 100 rows with the smallest margin", ON_OFFER)
def uncertain_rows(study: Study, rng: Generator) -> Figures:
    problem = inputs.digits(rng)
    second, first = np.sort(problem.scores, axis=1)[:, -2:].T
    return problem.lowest(first - second, 100).beside_ensemble()


@case("subjects", "diabetes, ridge scores; each row five times with jitter; 100 labels", HONEST_GAIN)
def subjects(study: Study, rng: Generator, declared: bool = False) -> Figures:
    problem, subject = inputs.repeated(inputs.diabetes(rng, Ridge(), n_labels=20), rng)
    return problem.measure(**({"groups": subject} if declared else {}))


case("subjects_groups", "the same, with `groups=`", HONEST_GAIN, declared=True)(subjects)


@case(
    "many_subjects", "100 labelled subjects of five rows, with a gain on offer", f"{HONEST_GAIN}; {ON_OFFER}"
)
def many_subjects(study: Study, rng: Generator, declared: bool = False) -> Figures:
    problem, subject = inputs.repeated(inputs.near_ten(rng), rng)
    return problem.beside_ensemble(**({"groups": subject} if declared else {}))


case("many_subjects_groups", "the same, with `groups=`", CASES["many_subjects"].right, declared=True)(
    many_subjects
)


def leaky_reference(study: Study, rng: Generator, model: Any) -> Figures:
    problem = inputs.tickets(study, rng)
    model.fit(problem.X[problem.labelled], problem.truth[problem.labelled])
    return replace(problem, references=model.predict(problem.X)[:, None]).measure()


for _name, _model in {
    "ridge": Ridge(),
    "boosting": GradientBoostingRegressor(random_state=0),
    "forest": RandomForestRegressor(30, random_state=0),
}.items():
    _given = f"atp1d; a {_name} reference that was fitted to the 100 labels"
    case(f"leaky_{_name}", _given, "MSE × ≤ 1.1", model=_model)(leaky_reference)


@case("missing_class", "digits; 100 labels, none of one class", "its recall loses at most 10 points")
def missing_class(study: Study, rng: Generator, n_missing: int = 1) -> Figures:
    problem = inputs.digits(rng)
    is_missing = np.isin(problem.truth, rng.permutation(10)[:n_missing])
    problem = problem.lowest(is_missing, 100)
    result = problem.combine()
    before, after = (
        100 * np.mean((s.argmax(axis=1) == problem.truth)[is_missing])
        for s in (problem.scores, result.scores)
    )
    return {"recall before": before, "recall after": after, "MSE ×": problem.error_ratio(result.scores)}


case("missing_classes", "the same, for five classes", "their recall loses at most 10 points", n_missing=5)(
    missing_class
)


def _with_sentinels(rng: Generator, value: float) -> tuple[Problem, np.ndarray, pcfast.CombinationResult]:
    problem = inputs.near_ten(rng)
    y, rows = problem.y, rng.choice(problem.labelled, 3, replace=False)
    y[rows] = value
    return problem, rows, problem.combine(y=y)


@case("sentinels", "three of 100 labels are −999, the rest near 10", "MSE × about that of the 97")
def sentinels(study: Study, rng: Generator, value: float = -999) -> Figures:
    problem, rows, result = _with_sentinels(rng, value)
    y = problem.y
    y[rows] = np.nan
    clean = problem.combine(y=y)
    return {"MSE ×": problem.error_ratio(result.scores), "× of the 97": problem.error_ratio(clean.scores)}


case("sentinels_9999", "the same, with 9999", CASES["sentinels"].right, value=9999)(sentinels)
case("sentinels_zero", "the same, with 0", CASES["sentinels"].right, value=0)(sentinels)


@case("sentinels_named", "three of 100 labels are −999", "the notes name all three rows")
def sentinels_named(study: Study, rng: Generator) -> Figures:
    _, rows, result = _with_sentinels(rng, -999)
    numbers = re.findall(r"\d+", " ".join(result.notes))
    return {"rows named": sum(str(row) in numbers for row in rows)}


@case(
    "prices",
    "log-normal prices; 300 labels",
    "none below 0; the cheapest fifth's relative error does not grow",
)
def prices(study: Study, rng: Generator) -> Figures:
    problem = inputs.prices(rng, 300)
    scores, rows = problem.combine().scores, problem.unlabelled
    cheapest = rows[problem.truth[rows].argsort()[: len(rows) // 5]]
    after, before = (np.abs(s / problem.truth - 1)[cheapest].mean() for s in (scores, problem.scores))
    negative = {"% of fits with a price below 0": 100.0 * (scores[rows].min() < 0)}
    return negative | {"cheapest fifth's ×": after / before, "MSE ×": problem.error_ratio(scores)}


@case("rates", "rates in (0, 1)", "none outside")
def rates(study: Study, rng: Generator) -> Figures:
    problem = inputs.rates(rng)
    scores = problem.combine().scores
    outside = np.abs(scores[problem.unlabelled] - 0.5) > 0.5
    return {"% outside": 100 * outside.mean(), "MSE ×": problem.error_ratio(scores)}


@case("beyond_labels", "30 labels, all positive, of a target that is not; a good reference", "near its own ×")
def beyond_labels(study: Study, rng: Generator) -> Figures:
    X, signal = inputs.smooth(rng)
    problem = inputs.deployed(X, signal + 1.8, rng)
    problem = problem.lowest(problem.truth <= 0, 30)
    return _beside_reference(problem, problem.truth + rng.normal(0, 0.1, len(problem.truth)))


@case("excellent_15", "diabetes; a reference with 10% noise; 15 labels", "90% or more", n_labels=15)
def excellent_reference(study: Study, rng: Generator, n_labels: int) -> Figures:
    problem = inputs.diabetes(rng, n_labels=n_labels)
    reference = problem.truth + 0.1 * problem.truth.std() * rng.normal(size=len(problem.truth))
    scores = replace(problem, references=reference[:, None]).combine().scores
    return {"% of the τ on offer": 100 * problem.real_gain(scores) / problem.real_gain(reference)}


case("excellent_30", "the same, with 30 labels", "90% or more", n_labels=30)(excellent_reference)


@case("useless_15", "diabetes; 20 references of pure noise; 15 labels", NO_HARM)
def useless_references(study: Study, rng: Generator) -> Figures:
    problem = inputs.diabetes(rng, n_labels=15)
    return replace(problem, references=rng.normal(size=(len(problem.truth), 20))).measure()


def _beside_reference(problem: Problem, reference: np.ndarray) -> Figures:
    scores = replace(problem, references=reference[:, None]).combine().scores
    return {"MSE ×": problem.error_ratio(scores), "reference's ×": problem.error_ratio(reference)}


@case("long_tails", "log-normal prices; a far better reference; 200 labels", "near the reference's own ×")
def long_tails(study: Study, rng: Generator, n_labels: int = 200) -> Figures:
    problem = inputs.prices(rng, n_labels)
    return _beside_reference(problem, problem.truth * rng.lognormal(0, 0.25, len(problem.truth)))


case("long_tails_50", "the same, with 50 labels", CASES["long_tails"].right, n_labels=50)(long_tails)


@case("segment_drift", "segment under drift; 300 labels at random", ON_OFFER)
def segment_drift(study: Study, rng: Generator, n_labels: int = 300) -> Figures:
    """The task and the labels that the comparison with peers draws from the same seed."""
    task = table_tasks(study.data, "segment", rng.bit_generator.seed_seq.entropy)["drift"]
    return Problem(task.scores, task.y, task.X, rng.permutation(len(task.y))[:n_labels]).beside_ensemble()


case("segment_drift_50", "the same, with 50 labels", ON_OFFER, n_labels=50)(segment_drift)


@case("just_over_one", "three rows of probabilities, one of them 1.00001", "as for 1.0")
def rounded_probability(study: Study, rng: Generator, last: tuple[float, ...] = (0, 0, 1.00001)) -> Figures:
    rounded, exact = (
        pcfast.combine([[0.98, 0.01, 0.01], [0.1, 0.8, 0.1], row], y=[0, 1, np.nan]).scores
        for row in (last, (0, 0, 1))
    )
    return {"largest difference": np.abs(rounded - exact).max()}


case("just_under_zero", "the same, with −0.00001", "as for 0.0", last=(-0.00001, 0, 1))(rounded_probability)


@case("overconfident", "sigmoid(8 × the true logit); 500 labels", "the log loss of logits", factor=8)
def miscalibrated(study: Study, rng: Generator, factor: float) -> Figures:
    logits = rng.normal(0, 2.7, 3000)
    truth = (rng.random(len(logits)) < expit(logits)).astype(int)

    def loss(scores: np.ndarray) -> float:
        problem = Problem(scores, truth, None, np.arange(500))
        rows = problem.unlabelled
        return log_loss(truth[rows], problem.combine(task="classification").scores[rows])

    return {"log loss": loss(expit(factor * logits)), "as logits": loss(factor * logits)}


case("underconfident", "sigmoid(the true logit / 8)", "the log loss of logits", factor=1 / 8)(miscalibrated)


def measure_case(study: Study, name: str, seed: int) -> Figures:
    return CASES[name].run(study, np.random.default_rng(seed))


def summarise(runs: list[Figures]) -> str:
    """The mean of each figure over seeds. One bad seed can carry a mean error, so its worst is shown too."""
    cells = []
    for figure in runs[0]:
        values = np.array([run[figure] for run in runs])
        worst = f" (worst {values.max():,.2f})" if figure == "MSE ×" else ""
        digits = 3 if np.abs(values.mean()) < 1 else 2 if np.abs(values.mean()) < 10 else 1
        cells.append(f"{figure} {values.mean():,.{digits}f}{worst}".replace("-", "−"))
    return "; ".join(cells)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.evidence.hard_cases", description=__doc__)
    parser.add_argument("data", type=Path, help="the data folder")
    parser.add_argument("names", nargs="*", help=f"cases, or the starts of their names: {', '.join(CASES)}")
    parser.add_argument("--seeds", type=int, default=10, help="how many seeds")
    options = parser.parse_intermixed_args()
    for start in options.names:
        if not any(name.startswith(start) for name in CASES):
            parser.error(f"no case's name starts with {start!r}")

    failed = []
    with tempfile.TemporaryDirectory() as cache:
        study = Study(options.data, cache)
        for name in (name for name in CASES if name.startswith(tuple(options.names) or "")):
            try:
                found = summarise([measure_case(study, name, seed) for seed in range(options.seeds)])
            except Exception as error:  # the other cases still run
                found = f"FAILED with {error!r}"
                failed.append(name)
            print(f"{name:21} {found}   [right: {CASES[name].right}]", flush=True)
    if failed:
        raise SystemExit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
