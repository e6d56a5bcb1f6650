"""The PyTorch bridge, against the NumPy functions, finite differences and autograd."""

import pickle
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

import pcfast

torch = pytest.importorskip("torch")
bridge = pcfast.torch
make_fx = pytest.importorskip("torch.fx.experimental.proxy_tensor").make_fx
pytest.importorskip("torch.utils.checkpoint")

WEIGHTS, LENGTHS = np.linspace(0, 2, 9), np.array([0.5, 1.0, 3.0])
GAMMAS = {"gamma_x": 0.3, "gamma_y": [0.1, 0.6]}
CASES = [
    ("mmd2", {"gamma": 0.3}),
    ("mmd2", {"gamma": [0.1, 0.6], "unbiased": True}),
    ("mmd2", {"gamma": 0.3, "weights_x": WEIGHTS, "weights_y": WEIGHTS[::-1], "length_scale": LENGTHS}),
    ("hsic", GAMMAS),
    ("hsic", GAMMAS | {"unbiased": True}),
    ("hsic", GAMMAS | {"normalize": True, "unbiased": True}),
    ("hsic", GAMMAS | {"normalize": True, "weights": WEIGHTS}),
    ("hsic", GAMMAS | {"length_scale_x": LENGTHS, "length_scale_y": 2.0}),
]
both = pytest.mark.parametrize("statistic", [bridge.mmd2, bridge.hsic])


def draw(dtype=torch.float64, shape=(9, 3)):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator).to(dtype).requires_grad_() for _ in range(2)]


def value_and_gradients(statistic, X, Y):
    value = statistic(X, Y)
    return value, *torch.autograd.grad(value, (X, Y))


@pytest.mark.parametrize(("name", "options"), CASES)
def test_values_are_numpys_and_gradients_pass_gradcheck(name, options):
    X, Y = draw()
    statistic = getattr(bridge, name)
    expected = getattr(pcfast, name)(X.detach().numpy(), Y.detach().numpy(), **options)
    as_tensors = {key: torch.tensor(np.array(v)) for key, v in options.items() if not isinstance(v, bool)}
    assert statistic(X, Y, **options | as_tensors).item() == pytest.approx(expected, abs=1e-14)
    assert torch.autograd.gradcheck(lambda x, y: statistic(x, y, **options), (X, Y), atol=1e-8)


def test_vectors_and_one_tensor_as_both_arguments():
    x, y = draw(shape=(9,))
    assert torch.autograd.gradcheck(lambda a, b: bridge.mmd2(a, b, gamma=0.5), (x, y))
    assert torch.autograd.gradcheck(lambda a: bridge.hsic(a, a, **GAMMAS), (x,))


def test_only_required_gradients_are_computed_and_nothing_is_copied(monkeypatch):
    calls, real = [], bridge.mmd_terms

    def spy(x, y, **options):
        calls.append((x.ctypes.data, y.ctypes.data, options["gradients"]))
        return real(x, y, **options)

    monkeypatch.setattr(bridge, "mmd_terms", spy)
    X, Y = draw(torch.float32)
    bridge.mmd2(X, Y)
    bridge.mmd2(X.detach(), Y).backward()
    assert X.grad is None
    assert Y.grad.any()
    assert not bridge.mmd2(X.detach(), Y.detach().numpy()).requires_grad
    for mode in torch.no_grad, torch.inference_mode:
        with mode():
            assert not bridge.mmd2(X, Y).requires_grad
    assert calls == [(X.data_ptr(), Y.data_ptr(), sides) for sides in [(0, 1), (1,), (), (), ()]]


@both
@pytest.mark.parametrize(
    "view",
    [lambda t: t.T, lambda t: t[::2, 1::3], lambda t: t[:, :1].expand(8, 3), lambda t: t[:1].expand(8, 8)],
    ids=["transposed", "strided", "repeated column", "repeated row"],
)
def test_any_layout_gives_the_result_of_a_contiguous_tensor(statistic, view):
    X, Y = draw(shape=(8, 8))
    found = value_and_gradients(lambda x, y: statistic(view(x), view(y)), X, Y)
    expected = value_and_gradients(lambda x, y: statistic(view(x).contiguous(), view(y).contiguous()), X, Y)
    torch.testing.assert_close(found, expected, atol=1e-15, rtol=0)


@both
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_computed_and_scaled_in_float32(statistic, dtype):
    X, Y = draw(dtype)
    found = value_and_gradients(lambda x, y: 1024 * statistic(x, y), X, Y)
    expected = value_and_gradients(lambda x, y: 1024 * statistic(x.float(), y.float()), X, Y)
    torch.testing.assert_close(found, expected, atol=0, rtol=0)
    assert [tensor.dtype for tensor in found] == [torch.float32, dtype, dtype]


def test_mixed_precisions_and_integer_labels():
    X, Y = draw(torch.float32)[0], draw()[1]
    dtypes = [tensor.dtype for tensor in value_and_gradients(bridge.mmd2, X, Y)]
    assert dtypes == [torch.float64, torch.float32, torch.float64]
    labels = torch.arange(9) % 2
    torch.testing.assert_close(bridge.hsic(X, labels), bridge.hsic(X, labels.float()))


@both
def test_backward_can_be_repeated_and_the_loss_changed_in_place(statistic):
    X, Y = draw()
    expected = value_and_gradients(statistic, X, Y)[1]
    loss = statistic(X, Y)
    loss *= 3
    loss.backward(retain_graph=True)
    loss.backward()
    torch.testing.assert_close(X.grad, 6 * expected)


@both
def test_a_second_derivative_is_refused_even_beside_other_terms(statistic):
    X, Y = draw()
    (gradient,) = torch.autograd.grad(statistic(X, Y), X, create_graph=True)
    torch.testing.assert_close(gradient, value_and_gradients(statistic, X, Y)[1])
    with pytest.raises(RuntimeError, match="no second derivatives"):
        (gradient.square().sum() + X.sum()).backward()
    with pytest.raises(RuntimeError, match="no second derivatives"):
        torch.autograd.functional.hessian(lambda x: statistic(x, Y), X)


def test_forward_mode_is_refused():
    X, Y = draw()
    with torch.autograd.forward_ad.dual_level(), pytest.raises(NotImplementedError, match="forward mode"):
        bridge.mmd2(torch.autograd.forward_ad.make_dual(X, Y), Y)


class Loss(torch.nn.Module):
    def forward(self, x, y):
        return bridge.mmd2(x.tanh(), y) - bridge.hsic(x, y)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize(
    ("name", "trace"),
    [
        ("torch.jit.trace", lambda *xy: torch.jit.trace(Loss(), xy)),
        ("make_fx", make_fx(Loss())),
        ("make_fx", make_fx(Loss(), pre_dispatch=True)),
        ("make_fx", make_fx(Loss(), tracing_mode="symbolic")),
        ("torch.export", lambda *xy: torch.export.export(Loss(), xy, strict=False)),
        ("symbolic_trace", lambda *xy: torch.fx.symbolic_trace(Loss())),
        ("torch.func", torch.func.grad(Loss())),
        ("torch.func", torch.func.jacfwd(Loss())),
        ("torch.func", torch.func.vmap(Loss())),
        ("torch.func", torch.func.functionalize(Loss())),
    ],
)
def test_tracers_that_would_see_a_constant_are_refused_by_name(name, trace):
    with pytest.raises(RuntimeError, match=f"pcfast loss.*{name}.* as a constant"):
        trace(*draw())
    assert Loss()(*draw()).requires_grad


def test_a_graph_without_breaks_is_refused():
    with pytest.raises(RuntimeError, match="pcfast"):
        torch.export.export(Loss(), tuple(draw()), strict=True)
    with pytest.raises(RuntimeError, match="pcfast"):
        torch.compile(Loss(), backend="eager", fullgraph=True)(*draw())


@both
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_activations_count_as_flat_rows(statistic, dtype, layout):
    X, Y = (each.contiguous(memory_format=layout) for each in draw(dtype, (9, 2, 3, 4)))
    expected = value_and_gradients(lambda x, y: statistic(x.flatten(1).float(), y.flatten(1).float()), X, Y)
    torch.testing.assert_close(value_and_gradients(statistic, X, Y), expected, atol=0, rtol=0)


def test_under_autocast_and_checkpointing():
    X, Y = draw(torch.float32)
    expected = value_and_gradients(Loss(), X, Y)
    with torch.autocast("cpu"):
        torch.testing.assert_close(value_and_gradients(Loss(), X, Y), expected)
    again = partial(torch.utils.checkpoint.checkpoint, Loss(), use_reentrant=False)
    torch.testing.assert_close(value_and_gradients(again, X, Y), expected)


def test_bad_input_names_the_argument():
    X, Y = draw()
    with pytest.raises(ValueError, match=r"Y is on the device 'meta'.*Y\.cpu\(\)"):
        bridge.mmd2(X, Y.to("meta"))
    with pytest.raises(ValueError, match="weights is on the device 'meta'"):
        bridge.hsic(X, Y, weights=torch.ones(9, device="meta"))
    with pytest.raises(TypeError, match="X is sparse"):
        bridge.mmd2(X.to_sparse(), Y)
    with pytest.raises(ValueError, match="X holds complex"):
        bridge.mmd2(X * 1j, Y)
    with pytest.raises(ValueError, match="Y contains NaN in row 4"):
        bridge.hsic(X, Y.index_fill(0, torch.tensor([4]), torch.nan))
    learnt = torch.tensor(0.5, requires_grad=True)
    for gamma in learnt, [learnt, 2 * learnt], [1.0, learnt]:
        with pytest.raises(ValueError, match="gamma requires a gradient"):
            bridge.mmd2(X, Y, gamma=gamma)


def test_modules_pass_their_options_on_and_pickle():
    X, Y = draw()
    mmd = pickle.loads(pickle.dumps(bridge.MMDLoss(unbiased=True)))
    mmd.gamma = [torch.tensor(0.5), 2.0]
    assert mmd(X, Y, weights_y=WEIGHTS) == bridge.mmd2(X, Y, gamma=[0.5, 2], unbiased=True, weights_y=WEIGHTS)
    cka = bridge.HSICLoss(gamma_y="median", normalize=True)
    assert cka(X, Y, weights=WEIGHTS) == bridge.hsic(X, Y, gamma_y="median", normalize=True, weights=WEIGHTS)
    assert repr(cka) == "HSICLoss(gamma_x='mean', gamma_y='median', normalize=True, unbiased=False)"


def test_inside_a_compiled_function():
    def loss(x, y):
        return bridge.mmd2(x.tanh(), y) - bridge.HSICLoss()(x, y)

    compiled = torch.compile(loss, backend="aot_eager")
    for scale in 1, 2:  # the second call would repeat a constant
        X, Y = (scale * each for each in draw())
        torch.testing.assert_close(value_and_gradients(compiled, X, Y), value_and_gradients(loss, X, Y))


@pytest.mark.parametrize("imports", ["torch, pcfast.kernels.mmd", "pcfast.kernels.mmd, torch"])
def test_either_library_may_load_its_openmp_first(imports):
    script = f"""
import {imports}
torch.set_num_threads(2)
X, Y = torch.randn(600, 16, requires_grad=True), torch.randn(600, 16)
W = torch.randn(16, 16)
loss = pcfast.torch.mmd2(X @ W, Y)
loss.backward()
assert loss == pcfast.torch.mmd2(X @ W, Y, n_threads=1) and X.grad.any()
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)
