"""Each row of the table of conventions in docs/backend.md, against the library that it names."""

import numpy as np
import pytest
from pytest import approx, importorskip  # noqa: PT013

import pcfast

RNG = np.random.default_rng(0)
X = RNG.normal(size=(61, 3))
Y = np.sin(X) + RNG.normal(0.8, 0.5, X.shape)
SIGMA = 1.3
GAMMA = 1 / (2 * SIGMA**2)


def tensors():
    torch = importorskip("torch")
    return torch.from_numpy(X), torch.from_numpy(Y)


def test_geomloss():
    loss = importorskip("geomloss").SamplesLoss("gaussian", blur=SIGMA, backend="tensorized")
    assert loss(*tensors()).item() == approx(pcfast.mmd2(X, Y, gamma=GAMMA) / 2)


def test_geomloss_with_weights():
    loss = importorskip("geomloss").SamplesLoss("gaussian", blur=SIGMA, backend="tensorized")
    x, y = tensors()
    a, b = x[:, 0].softmax(0), y[:, 0].softmax(0)
    expected = pcfast.torch.mmd2(x, y, gamma=GAMMA, weights_x=a, weights_y=b) / 2
    assert loss(a, x, b, y).item() == approx(expected.item())


def test_ignite_mmd():
    metric = importorskip("ignite.metrics").MaximumMeanDiscrepancy(var=SIGMA**2)
    metric.update(tensors())
    assert metric.compute() == approx(max(pcfast.mmd2(X, Y, gamma=GAMMA, unbiased=True), 0) ** 0.5, rel=1e-5)


def test_ignite_hsic():
    metric = importorskip("ignite.metrics").HSIC(sigma_x=SIGMA, sigma_y=2 * SIGMA)
    metric.update(tensors())
    expected = max(pcfast.hsic(X, Y, gamma_x=GAMMA, gamma_y=GAMMA / 4, unbiased=True), 0)
    assert metric.compute() == approx(expected, rel=1e-5)


def test_frouros():
    detectors, kernels = importorskip("frouros.detectors.data_drift"), importorskip("frouros.utils.kernels")
    detector = detectors.MMD(kernel=lambda a, b: kernels.rbf_kernel(a, b, sigma=SIGMA))
    detector.fit(X=Y)
    assert detector.compare(X=X)[0].distance == approx(
        pcfast.ReferenceSample(Y, GAMMA, unbiased=True).mmd2(X)
    )


@pytest.mark.parametrize("gamma", [GAMMA, None])
@pytest.mark.parametrize("bias", [False, True])
def test_hyppo_hsic(bias, gamma):
    options = {} if gamma is None else {"gamma": gamma}
    statistic = importorskip("hyppo.independence").Hsic(bias=bias, **options).statistic(X, Y)
    gamma = gamma or pcfast.resolve_gamma("median", X) / 2
    cka = pcfast.hsic(X, Y, gamma_x=gamma, gamma_y=gamma, normalize=True, unbiased=not bias)
    assert statistic == approx(cka**0.5 if bias else cka)


def test_hyppo_mmd():
    statistic = importorskip("hyppo.ksample").MMD(gamma=GAMMA).statistic(X, Y[:40])
    pooled, labels = np.vstack([X, Y[:40]]), np.repeat([0, 1], [len(X), 40])
    cka = pcfast.hsic(pooled, labels, gamma_x=GAMMA, normalize=True, unbiased=True)
    assert statistic == approx(cka * 2 * (len(X) * 40) ** 2 / len(pooled) ** 4)


@pytest.mark.parametrize("gamma", [GAMMA, None])
def test_scikit_learn_rbf_kernel(gamma):
    assert importorskip("sklearn.metrics.pairwise").rbf_kernel(X, Y, gamma) == approx(
        pcfast.rbf_kernel(X, Y, gamma)
    )


def test_scikit_learn_gaussian_process_kernel():
    lengths = np.array([0.5, 1.0, 3.0])
    K = importorskip("sklearn.gaussian_process.kernels").RBF(lengths)
    expected = K(X).mean() + K(Y).mean() - 2 * K(X, Y).mean()
    assert pcfast.mmd2(X, Y, gamma=0.5, length_scale=lengths) == approx(expected)


def test_scikit_learn_svc_scale():
    SVC, labels = importorskip("sklearn.svm").SVC, Y[:, 0] > 0.8
    ours = SVC(kernel=lambda a, b: pcfast.rbf_kernel(a, b, 1 / (X.shape[1] * X.var())), tol=1e-9).fit(
        X, labels
    )
    assert ours.decision_function(Y) == approx(SVC(tol=1e-9).fit(X, labels).decision_function(Y), abs=1e-5)
