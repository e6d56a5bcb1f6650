"""The rule for threads: users' limits, BLAS's pools, joblib's workers, CPU quotas and forks."""

import math
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec

import joblib
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import pcfast
from pcfast import _native
from pcfast._runtime import blas, threads
from pcfast._runtime.system import cpu_quota
from pcfast._runtime.threads import blas_threads, map_jobs, map_threads, resolve_threads

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses fork or /proc")
with_openmp = pytest.mark.skipif(not _native.HAS_OPENMP, reason="a serial build has one thread")
X = np.random.default_rng(0).standard_normal((120, 4))


def blas_limits():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.fixture(autouse=True)
def _scipys_blas_is_loaded():
    with blas_threads(1):
        pass


@pytest.fixture
def eight_cores(monkeypatch):
    monkeypatch.setattr(threads, "cpu_quota", lambda: math.inf)
    with threadpool_limits(8, "openmp"):
        yield


@pytest.fixture
def two_blas_threads():
    """Set as by the environment: inside a `with`, threadpoolctl 3.8 would ignore other threads."""
    with threadpool_limits(2, "blas"):
        if blas_limits() != {2}:
            pytest.skip("BLAS is serial")
    before = threadpool_limits(2, "blas")
    with threadpool_limits():
        pass
    yield
    with before:
        pass


@pytest.mark.usefixtures("two_blas_threads")
@pytest.mark.parametrize("first_to_leave", [0, 1])
def test_calls_that_overlap_in_a_pool_hold_and_restore_the_limit(first_to_leave):
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        calls = [(pool, blas_threads(1)) for pool in (one, other)]
        before = [pool.submit(blas_limits).result() for pool, _ in calls]
        for pool, limit in calls:
            pool.submit(limit.__enter__).result()
        for pool, limit in calls[first_to_leave], calls[1 - first_to_leave]:
            assert pool.submit(blas_limits).result() == {1}
            pool.submit(limit.__exit__, None, None, None).result()
        assert [pool.submit(blas_limits).result() for pool, _ in calls] == before
        assert blas_limits() == {2}
        with threadpool_limits(1, "blas"):  # the pool's threads live on, and must not have kept control
            assert blas_limits() == {1}


def test_a_users_blas_limit_is_never_raised(monkeypatch):
    seen, solve = [], np.linalg.norm
    monkeypatch.setattr(np.linalg, "norm", lambda *a, **k: seen.append(blas_limits()) or solve(*a, **k))
    with threadpool_limits(1, "blas"):
        pcfast.RankSVM(n_threads=4).fit(X, X[:, 0])
        assert seen
        assert all(limits == {1} for limits in [*seen, blas_limits()])


@pytest.mark.usefixtures("two_blas_threads")
def test_a_limit_that_someone_lifts_during_a_call_stays_lifted():
    call = blas_threads(1)
    with threadpool_limits(1, "blas"):
        call.__enter__()
    call.__exit__(None, None, None)
    assert blas_limits() == {2}


def test_limits_for_each_thread_reach_the_workers(monkeypatch):
    class Pool(threading.local):
        num_threads = 8
        __hash__ = object.__hash__

        def set_num_threads(self, count):
            self.num_threads = count

    pool = Pool()
    monkeypatch.setattr(blas, "_pools", lambda per_thread: [pool] if per_thread else [])
    assert map_threads(lambda _: pool.num_threads, range(4), 2) == [1] * 4
    assert pool.num_threads == 8


def test_workers_see_one_blas_thread():
    assert map_threads(lambda _: blas_limits(), range(2), 2) == [{1}, {1}]


@with_openmp
def test_limits_reach_the_first_call(run_python):
    code = """
        import pcfast, threadpoolctl
        with threadpoolctl.threadpool_limits({}):
            print(pcfast.show_config()["threads"])
    """
    assert run_python(code.format(1), OMP_NUM_THREADS="4").split()[-1] == "1"
    assert run_python(code.format(None), OMP_NUM_THREADS="4", OMP_THREAD_LIMIT="1").split()[-1] == "1"


@with_openmp
@pytest.mark.usefixtures("eight_cores")
def test_workers_share_the_callers_threads(monkeypatch):
    monkeypatch.setattr(_native.runtime, "default_threads", lambda: 8)  # also in new threads
    jobs = [partial(resolve_threads, None)] * 4
    assert list(map_jobs(jobs, None)) == [8] * 4
    assert map_threads(resolve_threads, [None, None], 6) == [3, 3]
    with joblib.parallel_config("threading"):
        assert list(map_jobs(jobs, 2)) == [4] * 4
        assert list(map_jobs(jobs[:1], 2)) == [8]
        assert list(map_jobs([partial(resolve_threads, 5)] * 2, 2)) == [5, 5]


@pytest.mark.usefixtures("eight_cores")
def test_the_callers_and_joblibs_limits_reach_the_workers(monkeypatch):
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        assert list(map_jobs([partial(resolve_threads, None)] * 2, 2)) == [1, 1]
    seen, matmul = set(), _native.kernel_features
    monkeypatch.setattr(_native, "kernel_features", lambda *a: seen.add(a[-1]) or matmul(*a))
    with joblib.parallel_config("threading"), threadpool_limits(1, "openmp"):
        pcfast.combine(X[:, :2], X[:, 2:], y=X[:, :2] + X[:, 2:], method="joint", n_jobs=2)
    assert seen == {1}


@pytest.mark.parametrize("backend", ["threading", pytest.param("multiprocessing", marks=on_linux)])
def test_n_jobs_counts_back_from_all_cores(backend):
    fit = partial(pcfast.combine, X[:, :2], X[:, 2:], y=X[:, :2] + X[:, 2:], method="diffusion")
    with joblib.parallel_config(backend):
        for n_jobs in -2, 2:
            np.testing.assert_allclose(fit(n_jobs=n_jobs).scores, fit().scores, atol=1e-8)


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"cpu.max": "200000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, math.inf),
        ("0::/", {"cpu.max": "10000 100000"}, 1),
        ("0::/pod/job", {"pod/cpu.max": "250000 100000", "pod/job/cpu.max": "800000 100000"}, 3),
        (
            "3:cpu,cpuacct:/a:b",
            {"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"},
            2,
        ),
        ("3:cpu:/\n0::/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, math.inf),
        ("", {}, math.inf),
    ],
)
def test_cpu_quotas_are_read(groups, files, expected, tmp_path):
    files = {"proc/self/cgroup": groups} | {f"sys/fs/cgroup/{name}": f"{v}\n" for name, v in files.items()}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cpu_quota(str(tmp_path)) == expected


@with_openmp
@pytest.mark.usefixtures("eight_cores")
def test_a_cpu_quota_caps_the_default(monkeypatch):
    assert resolve_threads(None) == 8
    monkeypatch.setattr(threads, "cpu_quota", lambda: 2)
    assert [resolve_threads(count) for count in (None, -1, 3)] == [2, 2, 3]


# `team` stands for any library that shares pcfast's OpenMP runtime, as LightGBM and PyTorch can.
FORK = """
import ctypes, os, signal, numpy as np
X, Y = np.random.default_rng(0).normal(size=(2, 1500, 8))

def team():
    task = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None)
    ctypes.CDLL("libgomp.so.1").GOMP_parallel(task, None, 2, 0)

def kernel():
    import pcfast
    return pcfast.mmd2(X, Y, n_threads=2)

def in_child(call):
    if pid := os.fork():
        assert os.waitpid(pid, 0)[1] == 0
    else:
        signal.alarm(120)
        print(call(), flush=True)
        os._exit(0)
"""
TORCH = "import torch; torch.set_num_threads(2); torch.ones(10**6).exp()"


@on_linux
@with_openmp
@pytest.mark.parametrize(
    "parent",
    [
        "kernel()",
        "import pcfast; team()",
        "team()",
        pytest.param(TORCH, marks=pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch")),
    ],
    ids=["after a kernel", "before any kernel", "imported in the child", "after torch"],
)
def test_a_forked_child_computes_the_same(parent, run_python):
    code = f"{FORK}\n{parent}\nin_child(lambda: in_child(kernel) or kernel())\nprint(kernel())"
    grandchild, child, own = run_python(code, KMP_INIT_AT_FORK="FALSE").split()
    assert grandchild == child == own


@on_linux
@with_openmp
def test_a_kernel_does_not_hang_other_libraries_in_a_child(run_python):
    assert run_python(f"{FORK}\nkernel()\nin_child(team)", KMP_INIT_AT_FORK="TRUE") == "None\n"


@on_linux
@with_openmp
def test_a_child_that_inherits_no_openmp_keeps_its_threads(run_python):
    code = """
        import os
        if os.fork():
            os.wait()
        else:
            from pcfast._runtime.threads import resolve_threads
            print(resolve_threads(2))
    """
    assert run_python(code) == "2\n"


@on_linux
def test_a_fork_during_another_threads_fit_restores_blas(run_python):
    code = """
from concurrent.futures import ThreadPoolExecutor
import scipy.linalg
from threadpoolctl import threadpool_info
from pcfast._runtime.threads import blas_threads
limits, fit = lambda: [pool["num_threads"] for pool in threadpool_info()], blas_threads(1)
print(limits(), flush=True)
ThreadPoolExecutor(1).submit(fit.__enter__).result()
in_child(limits)
"""
    before, in_child = run_python(FORK + code, OPENBLAS_NUM_THREADS="2").splitlines()
    assert in_child == before
