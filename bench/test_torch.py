"""A training step's loss, forward plus backward, against eager PyTorch."""

import numpy as np
import peers
import pytest

import pcfast

torch = pytest.importorskip("torch")

LOSSES = {
    ("mmd2", "pcfast"): lambda x, y, gamma: pcfast.torch.mmd2(x, y, gamma=gamma),
    ("mmd2", "torch"): lambda x, y, gamma: peers.array_mmd(torch.exp, x, y, gamma),
    ("hsic", "pcfast"): lambda x, y, gamma: pcfast.torch.hsic(x, y, gamma_x=gamma, gamma_y=gamma),
    ("hsic", "torch"): lambda x, y, gamma: peers.array_hsic(torch.exp, x, y, gamma),
}
SHAPES = [(batch, d) for batch in (64, 128, 256) for d in (256, 2048)] + [(1024, 64), (333, 777)]


@pytest.mark.benchmark(max_time=0.2)
@pytest.mark.parametrize("contender", ["pcfast", "torch"])
@pytest.mark.parametrize("gradients", ["X", "X and Y"])
@pytest.mark.parametrize("statistic", ["mmd2", "hsic"])
@pytest.mark.parametrize(
    ("batch", "d", "dtype"), [(*shape, "float32") for shape in SHAPES] + [(333, 777, "float64")]
)
def test_forward_and_backward(race, two_samples, batch, d, dtype, statistic, gradients, contender):
    X, Y = (torch.from_numpy(rows[:, :d].copy()) for rows in two_samples("ResNet", batch, batch, dtype)[:2])
    gamma = pcfast.resolve_gamma("mean", X.numpy())

    def step(loss, x, y):
        x, y = x.detach().requires_grad_(), y.detach().requires_grad_(gradients != "X")
        value = loss(x, y, gamma)
        value.backward()
        return [tensor for tensor in (value.detach(), x.grad, y.grad) if tensor is not None]

    case = f"torch {statistic} {dtype}, batch {batch}, d {d}, gradient by {gradients}"
    found = race(case, contender, lambda: step(LOSSES[statistic, contender], X, Y))
    for ours, exact in zip(found, step(LOSSES[statistic, "torch"], X.double(), Y.double()), strict=True):
        np.testing.assert_allclose(ours, exact, rtol=0, atol=1e-3 * exact.abs().max().item())
