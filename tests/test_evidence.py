"""The evidence commands, on synthetic sets."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import ttest_1samp

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT))  # bench/ is not installed

from bench.evidence import significance, smoke  # noqa: E402
from bench.evidence.data import AMAZON, Study  # noqa: E402
from bench.evidence.experiments import Experiment, Results, measure  # noqa: E402
from bench.evidence.tables import MISSING, TABLES  # noqa: E402


def run(*arguments):
    command = [sys.executable, "-m", *map(str, arguments)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, encoding="utf-8", check=False)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


@pytest.fixture
def study(tmp_path):
    smoke.write_synthetic_sets(tmp_path / "data")
    return Study(tmp_path / "data", tmp_path / "cache", n_train=smoke.N_TRAIN)


def test_smoke_run_fills_the_page_and_draws_the_figures(tmp_path):
    page = tmp_path / "results.md"
    page.write_text("Before\n<!-- table: goals -->\nstale\n<!-- end -->\nAfter\n")
    subset = ["--only", "paper", "auto", "--tables", "goals", "attributes_" + AMAZON]
    run("bench.evidence", "--smoke", "--cache", tmp_path, "--out", tmp_path, *subset)
    text = page.read_text(encoding="utf-8")
    goals = text[text.index("Before") : text.index("After")]
    assert goals.count("±") == 10
    assert "stale" not in text
    assert len(list(tmp_path.glob("images/*.png"))) == 3


@pytest.mark.parametrize("name", TABLES)
def test_tables_are_rectangular_and_name_what_was_not_run(study, name):
    table = TABLES[name](Results(study, range(2), compute=()))
    assert len({line.count("|") for line in table.splitlines()}) == 1
    assert MISSING in table


def test_paper_method_prints_both_sets(study):
    smoke.write_synthetic_sets(study.data, n_rows=450)
    printed = run("bench.paper_method", study.data, "--splits", 1)
    means = [line.split()[1:] for line in printed.splitlines() if "mean" in line]
    before, after, gain = np.array(means, dtype=float).T
    assert len(before) == 2
    assert before.min() > 50
    assert_allclose(after - before, gain, atol=0.015)


def test_neural_baselines(study):
    pytest.importorskip("torch")
    measures = measure(study, Experiment("pubfig", "diffusion", chart="translation", initial="neural"), 0)
    assert measures["before"].min() > 40
    assert np.isfinite(measures["gain"]).all()


def test_test_rows_are_apart_and_their_labels_hidden(study):
    split, fewer = study.split(AMAZON, 3, 40), study.split(AMAZON, 3, 20)
    assert_array_equal(np.sort(np.concatenate([split.train, split.labelled, split.test])), np.arange(150))
    assert_array_equal(np.flatnonzero(~np.isnan(split.visible(np.ones(150)))), np.sort(split.labelled))
    assert_array_equal(fewer.labelled, split.labelled[:20])


def test_significance():
    assert_allclose(significance.holm(np.array([0.04, 0.01, 0.03, 0.6])), [0.09, 0.04, 0.09, 0.6])
    gains = np.random.default_rng(0).normal(np.linspace(-2, 2, 30), size=(10, 30))
    expected = ttest_1samp(gains, 0)
    assert_array_equal(significance.verdicts(gains), np.sign(expected.statistic) * (expected.pvalue < 0.05))
    assert significance.harmed(np.tile([0.0, -0.05, -0.2, 3.0], (10, 1))) == 1
