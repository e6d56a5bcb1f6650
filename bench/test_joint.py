"""Tuned `combine(method="joint")` against the supplement's steps, on one grid, with Σ given to both."""

import itertools

import numpy as np
import pytest
from numpy.linalg import cholesky, eigh, inv  # SciPy's would start a second BLAS, whose threads spin
from scipy.stats import zscore

import pcfast
from pcfast.combination.joint import NOISES, STEPS, STRENGTHS, TRACES

N_LABELS = 100


def with_pcfast(scores, references, y, relevance):
    settings = {"relevance": relevance, "caution": 0}
    return pcfast.combine(scores, references, y=y, method="joint", settings=settings).scores


def with_numpy(scores, references, y, relevance):
    """The supplement's Eq. 9, with λ_GP in P and a centred second block. Y's fixed block is built once."""
    n, standardised = len(scores), zscore(references)
    landmarks = np.linspace(0, n - 1, 300).round().astype(int)
    best = start = zscore(scores) / np.sqrt(n)
    best_tau = pcfast.kendall_score(y[:N_LABELS], start[:N_LABELS])
    Y = np.empty((n, 301), order="F")
    for trace in TRACES:
        G = standardised * np.sqrt(trace * relevance / relevance.sum())
        norms = np.einsum("ij,ij->i", G, G)
        H = np.exp(2 * G @ G[landmarks].T - norms[:, None] - norms[landmarks])
        gram, centred = H.T @ H, H - H.mean(axis=0)
        for noise in NOISES:
            P = inv(gram + noise * H[landmarks])
            block = centred @ cholesky(2 * P - P @ gram @ P)
            for strength, step in itertools.product(STRENGTHS, range(1, max(STEPS) + 1)):
                if step == 1:
                    Y[:, 0], Y[:, 1:] = start, np.sqrt(strength) * block
                top = eigh(Y.T @ Y)[1][:, -1]
                f = Y @ (top * np.sign(top[0]))
                Y[:, 0] = f = f / np.linalg.norm(f)
                if step in STEPS and (tau := pcfast.kendall_score(y[:N_LABELS], f[:N_LABELS])) > best_tau:
                    best, best_tau = f, tau
    return scores.mean() + scores.std() * np.sqrt(n) * best


def problem(n, n_references):
    rng = np.random.default_rng(0)
    latent = rng.normal(size=(n, 20))
    references = np.tanh(latent @ rng.normal(size=(20, n_references)) / 3)
    truth = latent[:, 0] + np.sin(latent[:, 1])
    y = np.where(np.arange(n) < N_LABELS, truth, np.nan)
    return truth + rng.normal(size=n), references, y, rng.uniform(0.5, 2, n_references)


def test_contenders_agree():
    inputs = problem(400, 40)
    np.testing.assert_allclose(with_pcfast(*inputs), with_numpy(*inputs), atol=1e-4)


@pytest.mark.parametrize(
    ("contender", "run", "rounds"), [("pcfast", with_pcfast, 5), ("numpy", with_numpy, 1)]
)
def test_tuned_joint(race, size, contender, run, rounds):
    inputs = problem(size(37_322, 400), size(200, 40))
    race("tuned joint, 37,322 rows, 200 references", contender, lambda: run(*inputs), rounds=rounds)
