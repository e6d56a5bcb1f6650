"""The harness of the benchmarks: contenders that agree are timed side by side, and their ratios printed."""

import time
from collections import defaultdict
from pathlib import Path

import features
import numpy as np
import pytest

from pcfast import _native
from pcfast._runtime.config import get_config
from pcfast._runtime.threads import resolve_threads
from pcfast.kernels.bandwidth import resolve_gamma

_results = defaultdict(dict)
_work = {}


def pytest_addoption(parser):
    parser.addoption("--tiny", action="store_true", help="shrink every case, to check that it runs")
    parser.addoption("--no-vnni", action="store_true", help="multiply integers as a CPU without VNNI does")
    parser.addoption(
        "--data", type=Path, help="the data folder of docs/results.md; without it, rows are synthetic"
    )


def pytest_configure(config):
    if config.getoption("--no-vnni"):
        _native.avoid_vnni()


@pytest.fixture
def size(request):
    """size(full, tiny) is the one of the two that this run uses."""
    return lambda full, tiny: tiny if request.config.getoption("--tiny") else full


@pytest.fixture
def two_samples(request, size):
    """two_samples(kind, n, m) gives rows of one of `features.KINDS`, and the default gamma for them."""

    def draw(kind, n, m, dtype="float32"):
        n, m = size(n, min(n, 20)), size(m, min(m, 20))
        rows = features.rows_of(kind, request.config.getoption("--data"))[: n + m].astype(dtype)
        assert len(rows) == n + m
        return rows[:n], rows[n:], resolve_gamma("mean", rows)

    return draw


@pytest.fixture
def race(benchmark):
    """race(case, contender, function) times `function` and files it beside the case's other contenders.

    The contender "pcfast" is the one that the others are compared with. `multiply_adds` is the work that
    the case needs, for its share of the machine's float32 limit. `rounds` fixes the repeats of a slow case.
    `scale` multiplies the time of a peer that does only a part of a case that is too large for it.
    """

    def run(case, contender, function, *, multiply_adds=None, rounds=None, scale=1):
        benchmark.group = case
        benchmark.extra_info.update(contender=contender, multiply_adds=multiply_adds, scale=scale)
        if not benchmark.disabled:
            time.sleep(0.2)  # the last contender's threads stop spinning
        result = benchmark.pedantic(function, rounds=rounds) if rounds else benchmark(function)
        if not benchmark.disabled:
            _results[case][contender] = scale * benchmark.stats.stats.median
            if multiply_adds:
                _work[case] = multiply_adds
        return result

    return run


def multiply_add_rate():
    """The float32 multiply-adds a second that all threads reach when they do nothing else."""
    count, threads, times = 2 * 10**9, resolve_threads(None), []
    for _ in range(15):
        start = time.perf_counter()
        _native.run_fma_loop(count, 4, threads)
        times.append(time.perf_counter() - start)
    return count * threads / np.median(times)


def pytest_benchmark_update_machine_info(config, machine_info):
    machine_info["pcfast"] = get_config()


def pytest_terminal_summary(terminalreporter):
    if not _results:
        return
    limit = multiply_add_rate()
    terminalreporter.section(f"median times; the machine's limit is {2e-9 * limit:.0f} float32 GFLOP/s")
    for case, times in _results.items():
        ours, peers = times.get("pcfast"), {name: t for name, t in times.items() if name != "pcfast"}
        parts = [
            f"{name} {1e3 * seconds:.4g} ms" for name, seconds in sorted(times.items(), key=lambda x: x[1])
        ]
        if ours and peers:
            parts.insert(0, f"{min(peers.values()) / ours:.1f}x")
        if ours and case in _work:
            parts.append(f"{_work[case] / ours / limit:.0%} of the limit")
        terminalreporter.write_line(f"{case}: {', '.join(parts)}")
