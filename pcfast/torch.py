"""MMD² and HSIC as PyTorch losses on the CPU. The forward pass also computes the gradients."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NoReturn

from ._inputs.arrays import as_array
from ._inputs.checks import Array
from ._runtime.extras import needs_extra
from ._runtime.threads import default_threads
from .kernels.bandwidth import Gamma
from .kernels.hsic import hsic_terms
from .kernels.mmd import mmd_terms

with needs_extra("torch"):
    import torch
    from torch import Tensor

__all__ = ["HSICLoss", "MMDLoss", "hsic", "mmd2"]

_Terms = Callable[..., tuple[float, list[Array]]]


def mmd2(
    X: Tensor | Array,
    Y: Tensor | Array,
    *,
    gamma: Gamma | Tensor = "mean",
    unbiased: bool = False,
    weights_x: Any = None,
    weights_y: Any = None,
    length_scale: Any = None,
    n_threads: int | None = None,
) -> Tensor:
    """`pcfast.mmd2` as a scalar tensor, differentiable once by X and by Y.

    The options are constants, and so is the number that a rule for `gamma` gives. `n_threads` defaults to
    `torch.get_num_threads()`. float16 and bfloat16 are computed in float32, and give a float32 result.
    Activations of shape (n, c, h, w) count as n flat rows.
    """
    options = {"gamma": gamma, "unbiased": unbiased, "length_scale": length_scale}
    return _statistic(mmd_terms, X, Y, n_threads, weights_x=weights_x, weights_y=weights_y, **options)


def hsic(
    X: Tensor | Array,
    Y: Tensor | Array,
    *,
    gamma_x: Gamma | Tensor = "mean",
    gamma_y: Gamma | Tensor = "mean",
    normalize: bool = False,
    unbiased: bool = False,
    weights: Any = None,
    length_scale_x: Any = None,
    length_scale_y: Any = None,
    n_threads: int | None = None,
) -> Tensor:
    """`pcfast.hsic` as a scalar tensor, differentiable once by X and by Y. The rest is as in `mmd2`."""
    options = {"gamma_x": gamma_x, "gamma_y": gamma_y, "normalize": normalize, "unbiased": unbiased}
    scales = {"length_scale_x": length_scale_x, "length_scale_y": length_scale_y}
    return _statistic(hsic_terms, X, Y, n_threads, weights=weights, **options, **scales)


class _Loss(torch.nn.Module):
    def __init__(self, **options: Any) -> None:
        super().__init__()
        self._option_names = tuple(options)
        for name, value in options.items():
            setattr(self, name, value)

    def _options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._option_names}

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self._options().items() if value is not None)


class MMDLoss(_Loss):
    """`mmd2` as a module. Its options are attributes, which may be changed between calls."""

    def __init__(
        self,
        *,
        gamma: Gamma | Tensor = "mean",
        unbiased: bool = False,
        length_scale: Any = None,
        n_threads: int | None = None,
    ) -> None:
        super().__init__(gamma=gamma, unbiased=unbiased, length_scale=length_scale, n_threads=n_threads)

    def forward(self, X: Tensor, Y: Tensor, *, weights_x: Any = None, weights_y: Any = None) -> Tensor:
        return mmd2(X, Y, weights_x=weights_x, weights_y=weights_y, **self._options())


class HSICLoss(_Loss):
    """`hsic` as a module: lower it for independence, or lower its negative for dependence."""

    def __init__(
        self,
        *,
        gamma_x: Gamma | Tensor = "mean",
        gamma_y: Gamma | Tensor = "mean",
        normalize: bool = False,
        unbiased: bool = False,
        length_scale_x: Any = None,
        length_scale_y: Any = None,
        n_threads: int | None = None,
    ) -> None:
        super().__init__(
            gamma_x=gamma_x,
            gamma_y=gamma_y,
            normalize=normalize,
            unbiased=unbiased,
            length_scale_x=length_scale_x,
            length_scale_y=length_scale_y,
            n_threads=n_threads,
        )

    def forward(self, X: Tensor, Y: Tensor, *, weights: Any = None) -> Tensor:
        return hsic(X, Y, weights=weights, **self._options())


def _statistic(terms: _Terms, X: Any, Y: Any, n_threads: int | None, **options: Any) -> Tensor:
    if torch.compiler.is_dynamo_compiling():  # it would try to trace the NumPy code around the kernels
        return torch.compiler.disable(_statistic)(terms, X, Y, n_threads, **options)
    if tracer := _tracer(X, Y):
        raise RuntimeError(
            f"A pcfast loss is computed outside PyTorch, so {tracer} would see it as a constant. "
            "Call it outside the traced function, or use autograd or torch.compile."
        )
    constants = {name: _as_constant(name, value) for name, value in options.items()}
    sides = tuple(side for side, sample in enumerate((X, Y)) if _wants_gradient(sample))
    threads = default_threads(torch.get_num_threads()) if n_threads is None else n_threads
    return _Statistic.apply(X, Y, partial(terms, n_threads=threads, **constants), sides)


def _tracer(X: Any, Y: Any) -> str | None:
    """The name of whatever is recording or transforming PyTorch's operations."""
    if torch.jit.is_tracing():
        return "torch.jit.trace"
    if torch._C._are_functorch_transforms_active():
        return "torch.func"
    proxies = sys.modules.get("torch.fx.experimental.proxy_tensor")  # slow to import, and make_fx's home
    if proxies and proxies.get_innermost_proxy_mode():
        return "torch.export or make_fx"
    if isinstance(X, torch.fx.Proxy) or isinstance(Y, torch.fx.Proxy):
        return "torch.fx.symbolic_trace"
    return None


def _wants_gradient(value: Any) -> bool:
    return isinstance(value, Tensor) and value.requires_grad and torch.is_grad_enabled()


def _as_numpy(name: str, value: Any) -> Any:
    """A view of a tensor's memory. Anything else is left to the NumPy functions' checks."""
    if not isinstance(value, Tensor):
        return value
    if not value.is_cpu:
        raise ValueError(
            f"{name} is on the device {str(value.device)!r}, but pcfast computes on the CPU. "
            f"Pass {name}.cpu(), through which gradients flow back."
        )
    if value.layout != torch.strided:
        raise TypeError(f"{name} is sparse, and sparse input is not supported. Pass {name}.to_dense().")
    return as_array(value)


def _as_constant(name: str, value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_as_constant(name, entry).tolist() if isinstance(entry, Tensor) else entry for entry in value]
    if _wants_gradient(value):
        raise ValueError(f"{name} requires a gradient, but only X and Y get one. Pass {name}.detach().")
    return _as_numpy(name, value)


class _Statistic(torch.autograd.Function):
    """Computes the value with its gradients by the listed `sides`, which the backward pass only scales."""

    @staticmethod
    def forward(ctx: Any, X: Any, Y: Any, terms: _Terms, sides: tuple[int, ...]) -> Tensor:
        value, gradients = terms(_as_numpy("X", X), _as_numpy("Y", Y), gradients=sides)
        ctx.sides = sides
        ctx.save_for_backward(*((X, Y)[side] for side in sides), *map(torch.from_numpy, gradients))
        dtypes = [sample.dtype for sample in (X, Y) if isinstance(sample, Tensor)]
        return torch.tensor(value, dtype=reduce(torch.promote_types, dtypes, torch.float32), device="cpu")

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        saved = ctx.saved_tensors
        samples, gradients = saved[: len(ctx.sides)], saved[len(ctx.sides) :]
        if torch.is_grad_enabled():
            gradients = [_LastDerivative.apply(gradient, *samples) for gradient in gradients]
        scaled = {side: upstream * gradient for side, gradient in zip(ctx.sides, gradients, strict=True)}
        return scaled.get(0), scaled.get(1), None, None


class _LastDerivative(torch.autograd.Function):
    """Unlike `once_differentiable`, this also stops a gradient penalty from silently counting as constant."""

    @staticmethod
    def forward(ctx: Any, gradient: Tensor, *samples: Tensor) -> Tensor:
        return gradient.view_as(gradient)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> NoReturn:
        raise RuntimeError(
            "pcfast.torch has no second derivatives: the gradient of mmd2 or hsic cannot be differentiated."
        )
