"""Train two small networks with pcfast's losses: a generator by MMD², and a fair regressor by HSIC."""

import torch
from sklearn.datasets import make_moons
from torch import nn

from pcfast.torch import HSICLoss, MMDLoss

torch.manual_seed(0)


def network(n_inputs: int, n_outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(n_inputs, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, n_outputs)
    )


def train_generator() -> None:
    moons = torch.tensor(make_moons(1024, noise=0.05, random_state=0)[0], dtype=torch.float32)
    generator, distance = network(4, 2), MMDLoss(gamma=[0.5, 2, 8, 32], unbiased=True)
    optimizer = torch.optim.Adam(generator.parameters(), lr=0.01)
    print("Noise into two moons")
    for step in range(201):
        loss = distance(generator(torch.randn(256, 4)), moons)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 50 == 0:
            print(f"  step {step:3d}  MMD^2 {loss.item():.4f}")


def train_fair_regressor() -> None:
    protected, skill = torch.randn(2, 1024, 1)
    X, y = torch.hstack([skill + protected, skill - protected]), skill + protected.abs()
    train, test, dependence = slice(512), slice(512, None), HSICLoss(normalize=True)
    print("A regressor that should ignore a protected trait, on held-out rows")
    for weight in 0, 10:
        regressor = network(2, 1)
        optimizer = torch.optim.Adam(regressor.parameters(), lr=0.01)
        for _ in range(100):
            fitted = regressor(X[train])
            loss = nn.functional.mse_loss(fitted, y[train]) + weight * dependence(fitted, protected[train])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        with torch.no_grad():
            predicted = regressor(X[test])
            error, left = nn.functional.mse_loss(predicted, y[test]), dependence(predicted, protected[test])
        print(f"  penalty {weight:2d}  squared error {error:.3f}  CKA with the trait {left:.3f}")


if __name__ == "__main__":
    train_generator()
    train_fair_regressor()
