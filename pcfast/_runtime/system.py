"""What Linux says about this process. Other systems have none of these files."""

from __future__ import annotations

import math
import re
from functools import cache

_FORKED_WITHOUT_EXEC = 0x40  # PF_FORKNOEXEC, among the flags in /proc/self/stat


def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return b""


def _may_have_inherited_openmp() -> bool:
    """Whether this is a forked child in which another library has loaded OpenMP.

    LLVM's and Intel's runtimes count too, as importing scikit-learn turns their handling of forks off.
    """
    fields = _read("/proc/self/stat").rpartition(b")")[2].split()
    is_forked = bool(fields) and bool(int(fields[6]) & _FORKED_WITHOUT_EXEC)
    return is_forked and bool(re.search(rb"/lib[gi]?omp", _read("/proc/self/maps")))


INHERITED_OPENMP = _may_have_inherited_openmp()


@cache
def cpu_quota(root: str = "") -> float:
    """The CPUs that a container or a service may keep busy, rounded up, or inf.

    joblib's `cpu_count` would double the time to the first kernel call, and reads only the top cgroup.
    """
    quotas = [math.inf]
    for line in _read(f"{root}/proc/self/cgroup").decode(errors="replace").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers:  # cgroup version 2
            mount, files = "", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, files = "/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        names = group.rstrip("/").split("/")
        for depth in range(len(names)):  # every ancestor binds, and a container may see only the top
            folder = f"{root}/sys/fs/cgroup{mount}" + "/".join(names[: depth + 1])
            numbers = [number for file in files for number in _read(f"{folder}/{file}").split()]
            if len(numbers) == 2 and numbers[0].isdigit():  # "max" and -1 mean none
                quotas.append(math.ceil(int(numbers[0]) / int(numbers[1])))
    return min(quotas)
