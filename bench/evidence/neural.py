"""Two small adaptations on PyTorch: feature translation (IT) and a neural ranker."""

from __future__ import annotations

import numpy as np
import torch
from torch import nn

from pcfast._inputs.checks import Array

HIDDEN, BATCH = 64, 64


def _network(n_inputs: int, n_outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(n_inputs, HIDDEN), nn.LeakyReLU(0.2), nn.Linear(HIDDEN, n_outputs))


def _normalised(X: Array, sample: Array) -> torch.Tensor:
    return torch.tensor((X - sample.mean(axis=0)) / _spread(sample), dtype=torch.float32)


def _spread(X: Array) -> float:
    return float(np.sqrt(X.var(axis=0).mean()))


def translate(X: Array, X_reference: Array, *, cycle_weight: float = 10.0, n_epochs: int = 40) -> Array:
    """X in the reference's space, by the losses of CycleGAN (Zhu et al., 2017) on features, not on images."""
    torch.manual_seed(0)
    samples = [_normalised(rows, rows) for rows in (X, X_reference)]
    sizes = X.shape[1], X_reference.shape[1]
    maps = nn.ModuleList([_network(*sizes), _network(*sizes[::-1])])
    critics = nn.ModuleList([_network(size, 1) for size in sizes])
    map_optimiser, critic_optimiser = (
        torch.optim.Adam(part.parameters(), lr=1e-3, betas=(0.5, 0.999), fused=True)
        for part in (maps, critics)
    )
    for _ in range(n_epochs * min(len(X), 1600) // BATCH):
        real = [sample[torch.randint(len(sample), (BATCH,))] for sample in samples]
        fake = [maps[1](real[1]), maps[0](real[0])]
        fooling = sum((critics[k](fake[k]) - 1).square().mean() for k in (0, 1))
        cycle = sum((maps[k](fake[k]) - real[1 - k]).abs().mean() for k in (0, 1))
        _descend(map_optimiser, fooling + cycle_weight * cycle)
        errors = [(critics[k](real[k]) - 1).square() + critics[k](fake[k].detach()).square() for k in (0, 1)]
        _descend(critic_optimiser, sum(errors).mean())
    return maps[0](samples[0]).detach().numpy() * _spread(X_reference) + X_reference.mean(axis=0)


def neural_scores(X: Array, rows: Array, ratings: Array, *, n_steps: int = 100) -> Array:
    """Scores for all of X, from a one-hidden-layer network trained on `rows` with the squared hinge."""
    torch.manual_seed(0)
    inputs = _normalised(X, X[rows])
    training, ordered = inputs[rows], torch.tensor(ratings[:, None] > ratings, dtype=torch.float32)
    network = _network(X.shape[1], 1)
    optimiser = torch.optim.Adam(network.parameters(), lr=3e-3, weight_decay=0.02, fused=True)
    for _ in range(n_steps):
        scores = network(training)
        _descend(optimiser, ((1 - scores + scores.T).relu().square() * ordered).sum() / ordered.sum())
    return network(inputs).detach().numpy()[:, 0].astype(np.float64)


def _descend(optimiser: torch.optim.Optimizer, loss: torch.Tensor) -> None:
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
