"""The evidence commands, on synthetic sets."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import ttest_1samp

import pcfast

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT))  # bench/ is not installed

from bench.evidence import ablation, comparison, hard_cases, peers, significance, smoke  # noqa: E402
from bench.evidence.data import AMAZON  # noqa: E402
from bench.evidence.experiments import Experiment, Results, measure  # noqa: E402
from bench.evidence.references import CANDIDATE_CHARTS, charted_logits, mapped_rows  # noqa: E402
from bench.evidence.tables import MISSING, TABLES  # noqa: E402
from bench.evidence.tasks import model_task, table_tasks  # noqa: E402


def run(*arguments):
    command = [sys.executable, "-m", *map(str, arguments)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, encoding="utf-8", check=False)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


@pytest.fixture
def study(tmp_path):
    return smoke.synthetic_study(tmp_path)


def unchanged(scores, references=None, *, y, **options):
    """Stands in for `combine`, and checks that some labels are hidden."""
    assert 0 < np.isnan(y).sum() < len(y)
    return SimpleNamespace(scores=np.asarray(scores), gain=0.0, notes=())


def cells(table):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()[2:]]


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


@pytest.mark.parametrize("domain", ["osr_resnet", "osr"])
def test_the_default_charts_are_those_that_a_combiner_fits(study, domain):
    X, sample = (study.dataset(name).X.astype(np.float32) for name in ("pubfig_resnet", domain))
    model = pcfast.PredictorCombiner([pcfast.ReferenceDomain(sample, np.asarray)], method="diffusion")
    charts = model.fit(X, X[:, 1], scores=X[:, 0]).charts_[0]
    names = {theirs: ours for ours, theirs in CANDIDATE_CHARTS.items()}
    assert len(charts) == (3 if domain == "osr_resnet" else 1)
    for name, chart in charts.items():
        assert_array_equal(mapped_rows(X, sample, names[name]), chart.transform(X))


def test_resnet_rows(study):
    logits = study.imagenet_classifier()(study.dataset("osr_resnet").X)
    assert_allclose(logits, study.imagenet_logits("osr"), atol=1e-3)
    assert "pubfig" not in study.unrelated("pubfig_resnet")
    assert charted_logits(study, "pubfig", "default").shape == logits.shape
    for method in ("param", "auto"):  # the two synthetic sets have the same kind of target
        assert measure(study, Experiment("pubfig_resnet", method, "resnet"), 0)["gain"].mean() > 1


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


def test_comparison_caches_the_peers_apart(study):
    def table(name, **groups):
        return cells(TABLES[name](Results(study, range(1), **groups)))

    ours, ensemble, *_ = table("peers", compute=["peers", "auto"])
    assert float(ours[1]) > 0
    assert float(ensemble[1]) > 0
    families = table("families", compute=())
    assert families[4] == ["all", "mean", f"{ours[1]} ({ensemble[1]})"]
    assert families[10][2] not in (families[4][2], f"{MISSING} ({MISSING})")

    idle = patch.object(comparison, "default_predictions", lambda task, rows: {"pcfast": task.initial(rows)})
    with idle, patch.object(comparison, "peer_predictions", side_effect=AssertionError):
        assert table("peers", compute=["peers"], redo=["auto"])[:2] == [["pcfast", "0.0", "0.0%"], ensemble]


@pytest.mark.parametrize("method", [comparison.default_predictions, peers.peer_predictions])
def test_methods_see_no_test_label(study, method):
    task, labelled = model_task(study.data, "topic_agnews"), np.arange(20)
    scrambled = replace(task, y=np.concatenate([task.y[:20], task.y[:19:-1]]))
    for found, again in zip(*(method(t, labelled).values() for t in (task, scrambled)), strict=True):
        assert_array_equal(found, again)
        assert_allclose(found.sum(axis=1), 1, rtol=1e-6)


def test_table_tasks(study):
    tasks = table_tasks(study.data, "segment", 0)
    assert tasks["team"].references.shape == (600, 8 * 3)
    assert tasks["team"].X.shape == (600, 4)
    shift = {family: np.abs(task.X.mean(axis=0)[:2]).max() for family, task in tasks.items()}
    assert shift["drift"] > 3 * shift["alone"]


def test_greedy_weights_cancel_opposite_errors():
    held_out = np.array([1.0, -1.5, 9.0]).reshape(3, 1, 1)
    assert_allclose(peers.greedy_weights(held_out, np.zeros((1, 1))), [0.6, 0.4, 0])


def test_ablation_shows_what_a_patch_removes(study):
    def nothing(scores, *_, **__):
        return SimpleNamespace(scores=scores, gain=0, gain_stderr=0, gain_from_references=0)

    results = Results(study, range(1), compute=["ablation"])
    with patch.dict(ablation.VARIANTS, {"no/change": patch("pcfast.combine", nothing)}) as variants:
        for label in set(variants) - {ablation.BASELINE, "no/change"}:
            del variants[label]
        everything, removed = cells(TABLES["ablation"](results))
    gains, changes = ([float(c.replace("−", "-")) for c in row[3:]] for row in (everything, removed))
    assert max(gains) > 1
    assert_allclose(changes, np.negative(gains))
    assert set(ablation.variant_fits(results, ablation.BASELINE)["name"]) == {"segment", "topic_agnews"}


def test_hard_cases_score_no_change_as_no_change(study):
    # The probability cases need outputs that are probabilities.
    names = [name for name in hard_cases.CASES if not name.endswith("confident")]
    exact = {"MSE ×": 1, "real": 0, "cheapest fifth's ×": 1, "% of the τ on offer": 0, "rows named": 0}
    no_peers = patch("bench.evidence.hard_inputs.peer_predictions", lambda task, _: {"ensemble": task.scores})
    with patch("pcfast.combine", unchanged), no_peers:
        for name in names:
            figures = hard_cases.measure_case(study, name, 0)
            assert np.isfinite(list(figures.values())).all(), name
            assert all(figures[key] == exact[key] for key in figures.keys() & exact), name


def test_a_failed_hard_case_does_not_stop_the_others(study, capsys):
    (study.data / "atp1d.npz").unlink()
    arguments = ["hard_cases", str(study.data), "lowest", "overconfident", "--seeds", "1"]
    with patch("sys.argv", arguments), pytest.raises(SystemExit, match=r"Failed: lowest_targets$"):
        hard_cases.main()
    assert "log loss 0." in capsys.readouterr().out
