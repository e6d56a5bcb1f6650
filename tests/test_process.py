"""pcfast as a guest in someone's process: state, signals and memory."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from joblib import Parallel, delayed

import pcfast

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses fork, signals and address-space limits")
X, Y = np.random.default_rng(0).standard_normal((2, 900, 12), np.float32)


def test_the_process_is_left_as_it_was(run_python):
    run_python("""
        import os, sys
        import numpy as np, scipy.linalg, sklearn
        from threadpoolctl import threadpool_info
        environment, pools = dict(os.environ), threadpool_info()
        import pcfast
        X = np.random.default_rng(0).normal(size=(900, 150))
        pcfast.mmd2_and_grad(X, X + 1, n_threads=3), pcfast.Nystroem(n_threads=1).fit_transform(X)
        assert sys.float_info.min / 2 > 0
        assert dict(os.environ) == environment
        assert all(pool in threadpool_info() for pool in pools)
    """)


def test_the_statistics_need_only_numpy(run_python):
    loaded = run_python("import sys, pcfast; pcfast.mmd2([0, 1], [2, 3]); print(*sys.modules)").split()
    assert not {"sklearn", "scipy", "torch", "dask", "matplotlib", "pandas", "joblib"} & set(loaded)


def test_calls_from_threads_and_workers_agree():
    expected = pcfast.mmd2(X, Y)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: pcfast.mmd2(X, Y), range(24))) == {expected}
    assert set(Parallel(2)(delayed(pcfast.mmd2)(X, Y) for _ in range(4))) == {expected}


@on_linux
def test_ctrl_c_stops_calls_that_would_take_many_minutes(run_python):
    run_python("""
        import os, signal, threading, numpy as np, pcfast
        signal.signal(signal.SIGINT, signal.default_int_handler)
        X = np.random.default_rng(0).standard_normal((3_000_000, 4), np.float32)
        expected = pcfast.mmd2(X[:999], X[-999:])
        for call, rows, options in [
            (pcfast.mmd2_and_grad, X, {}),
            (pcfast.hsic_and_grad, X, {}),
            (pcfast.kernel_matmul, X, {"V": X}),
            (pcfast.hsic_test, X[:2000], {"n_permutations": 10**7}),
        ]:
            threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                call(rows, rows, **options)
            except KeyboardInterrupt:
                continue
            raise AssertionError(call)
        assert pcfast.mmd2(X[:999], X[-999:]) == expected
    """)


@on_linux
def test_a_failed_allocation_is_a_memory_error(run_python):
    run_python("""
        import resource, numpy as np, pcfast, pytest
        X = np.ones((400_000, 100), np.float32)
        X[0] = 0
        expected = pcfast.mmd2(X[:999], X[-999:]), pcfast.hsic, pcfast.rbf_kernel
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 10**8, -1))
        for call in pcfast.mmd2_and_grad, pcfast.hsic, pcfast.rbf_kernel:
            with pytest.raises(MemoryError):
                call(X, X)
        assert pcfast.mmd2(X[:999], X[-999:]) == expected[0]
    """)
