"""A training step's loss, forward plus backward, against eager PyTorch at batch 1,024 and d = 64."""

import numpy as np
import peers
import pytest

import pcfast

torch = pytest.importorskip("torch")

GAMMA = 1 / 64
LOSSES = {
    ("mmd2", "pcfast"): lambda x, y: pcfast.torch.mmd2(x, y, gamma=GAMMA),
    ("mmd2", "torch"): lambda x, y: peers.array_mmd(torch.exp, x, y, GAMMA),
    ("hsic", "pcfast"): lambda x, y: pcfast.torch.hsic(x, y, gamma_x=GAMMA, gamma_y=GAMMA),
    ("hsic", "torch"): lambda x, y: peers.array_hsic(torch.exp, x, y, GAMMA),
}


@pytest.mark.parametrize("contender", ["pcfast", "torch"])
@pytest.mark.parametrize("gradients", ["X", "X and Y"])
@pytest.mark.parametrize("statistic", ["mmd2", "hsic"])
def test_forward_and_backward(race, size, statistic, gradients, contender):
    batch, generator = size(1024, 64), torch.Generator().manual_seed(0)
    X, noise = torch.randn(2, batch, 64, generator=generator)
    Y = X.tanh() + noise / 2

    def step(loss, x, y):
        x, y = x.detach().requires_grad_(), y.detach().requires_grad_(gradients != "X")
        value = loss(x, y)
        value.backward()
        return [tensor for tensor in (value.detach(), x.grad, y.grad) if tensor is not None]

    case = f"torch {statistic}, batch {batch}, d 64, gradient by {gradients}"
    found = race(case, contender, lambda: step(LOSSES[statistic, contender], X, Y))
    for ours, exact in zip(found, step(LOSSES[statistic, "torch"], X.double(), Y.double()), strict=True):
        np.testing.assert_allclose(ours, exact, rtol=0, atol=1e-4 * exact.abs().max().item())
