"""Figures about the process around the kernels: threads, memory, start-up, Ctrl-C and rival thread pools."""

import functools
import os
import signal
import subprocess
import sys
import threading
import time
import timeit
from collections.abc import Callable

import numpy as np
from threadpoolctl import threadpool_limits

import pcfast

draw = functools.partial(np.random.default_rng(0).standard_normal, dtype=np.float32)


def median_time(call: Callable[[], object], repeats: int = 9) -> float:
    return float(np.median(timeit.repeat(call, number=1, repeat=repeats)))


def in_fresh_process(code: str) -> float:
    return float(subprocess.check_output([sys.executable, "-c", code]))


def thread_scaling() -> None:
    cores, wide = os.cpu_count(), draw((2, 4000, 1024))
    X, Y = draw((2, 16_000, 16))
    basis = pcfast.Nystroem().fit(wide[0]).basis_
    for name, call in {
        "MMD + gradient, d = 3": functools.partial(pcfast.mmd2_and_grad, X[:, :3].copy(), Y[:, :3].copy()),
        "MMD + gradient, d = 16": functools.partial(pcfast.mmd2_and_grad, X, Y),
        "MMD + gradient, d = 1,024": functools.partial(pcfast.mmd2_and_grad, *wide),
        "HSIC + gradient, d = 16": functools.partial(pcfast.hsic_and_grad, X, Y),
        "Nyström transform, d = 1,024": functools.partial(basis.transform, draw((30_000, 1024))),
    }.items():
        one, all_ = (median_time(functools.partial(call, n_threads=count)) for count in (1, cores))
        print(f"{name}: {cores} threads are {one / all_:.2f}x one")


def extra_memory() -> None:
    for function in "mmd2_and_grad", "hsic_and_grad":
        kilobytes = in_fresh_process(f"""
import numpy as np, pcfast
peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
X, Y = np.random.default_rng(0).standard_normal((2, 50_000, 16), np.float32)
before = peak()
pcfast.{function}(X, Y)
print(peak() - before)""")
        print(f"{function} at 50,000 x 50,000, d = 16: {kilobytes / 1e3:.0f} MB beyond its inputs")


def start_up() -> None:
    code = """
import time, numpy, scipy.linalg.cython_blas
start = time.perf_counter()
import pcfast
pcfast.mmd2([0, 1], [2, 3])
print(time.perf_counter() - start)"""
    print(f"import and first mmd2: {np.median([in_fresh_process(code) for _ in range(7)]):.3f} s")


def interruption() -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    X, y = draw((100_000, 1024)), np.where(np.arange(100_000) < 20_000, draw(100_000), np.nan)
    for name, call in {
        "mmd2_and_grad": lambda: pcfast.mmd2_and_grad(X, X),
        "hsic_test": lambda: pcfast.hsic_test(X[:20_000], X[:20_000]),
        "Nystroem.fit_transform": lambda: pcfast.Nystroem(n_components=3000).fit_transform(X),
        "ChartMap.fit": lambda: pcfast.ChartMap(X[:, :900], objective="nystroem").fit(X),
        "combine": lambda: pcfast.combine(X[:, 0], X[:, :200], y=y, X=X),
        "RankSVM.fit": lambda: pcfast.RankSVM().fit(X, X[:, 0] + X[:, 1] ** 2),
    }.items():
        delays = []
        for wait in 0.1, 0.4, 0.8, 1.5, 2.5, 4:
            timer, start = threading.Timer(wait, os.kill, (os.getpid(), signal.SIGINT)), time.perf_counter()
            timer.start()
            try:
                call()
                timer.cancel()
            except KeyboardInterrupt:
                delays.append(time.perf_counter() - start - wait)
        print(f"Ctrl-C stops {name} within {max(delays, default=0):.2f} s")


def rival_pools() -> None:
    for order, n in (100, 100), (200, 300), (300, 1000), (600, 3000):
        A, (X, Y) = draw((order, order)), draw((2, n, 16))

        def in_turn(A: np.ndarray = A, X: np.ndarray = X, Y: np.ndarray = Y) -> None:
            for _ in range(200):
                A @ A, pcfast.mmd2_and_grad(X, Y)

        free = median_time(in_turn, 5)
        with threadpool_limits(1, "blas"):
            time.sleep(0.3)
            limited = median_time(in_turn, 5)
        print(f"a {order}² matmul, then a {n}² MMD: {5 * free:.3f} ms; one BLAS thread {5 * limited:.3f} ms")


if __name__ == "__main__":
    for part in thread_scaling, extra_memory, start_up, interruption, rival_pools:
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
