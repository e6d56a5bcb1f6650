"""Builds the Cython modules, and the C core once for each CPU target and precision."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from glob import glob
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

# Never -ffast-math: it reorders sums, hides NaN, and with some compilers changes the whole process.
CORE_FLAGS = [
    "-O3",
    "-g0",
    "-fno-wrapv",
    "-fno-math-errno",
    "-fno-trapping-math",
    "-ffp-contract=fast",
    "-fvisibility=hidden",
]
TARGETS = {"baseline": [], "blas": ["-DPC_BLAS"]}
WIDE_TARGETS = {"avx2": ["-mavx2", "-mfma"], "avx512": ["-mavx512f", "-mavx512dq", "-mavx512vl", "-mfma"]}
if sys.platform == "win32":
    CORE_FLAGS.append("-Wa,-muse-unaligned-vector-move")  # MinGW does not align vectors on the stack


class BuildWithTargets(build_ext):
    def build_extensions(self) -> None:
        (runtime,) = (module for module in self.extensions if module.name.endswith(".runtime"))
        runtime.extra_compile_args, runtime.extra_link_args = self.openmp_flags()
        targets = TARGETS
        if self.builds_only_x86():
            targets = TARGETS | WIDE_TARGETS
            runtime.define_macros.append(("PC_WIDE_TARGETS", None))
        builds = [(target, flags, bits) for target, flags in targets.items() for bits in (32, 64)]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            runtime.extra_objects = list(pool.map(self.compile_core, *zip(*builds, strict=True)))
        self.parallel = True
        super().build_extensions()

    def compile_core(self, target: str, flags: list[str], bits: int) -> str:
        return self.compiler.compile(
            ["csrc/kernels.c"],
            output_dir=f"{self.build_temp}/{target}_{bits}",
            macros=[("PC_BITS", str(bits)), ("PC_TABLE", f"pc_{target}_{bits}")],
            extra_postargs=CORE_FLAGS + flags,
        )[0]

    def compile_probe(self, name: str, code: str, flags: list[str]) -> list[str]:
        probe = Path(self.build_temp, f"{name}.c")
        probe.parent.mkdir(parents=True, exist_ok=True)
        probe.write_text(code)
        return self.compiler.compile([str(probe)], self.build_temp, extra_postargs=flags)

    def builds_only_x86(self) -> bool:
        """Ask the compiler: the platform's name misleads in cross builds and in macOS's universal2."""
        try:
            self.compile_probe("x86", "#ifndef __x86_64__\n#error no AVX here, which is fine\n#endif\n", [])
        except CompileError:
            return False
        return True

    def openmp_flags(self) -> tuple[list[str], list[str]]:
        """The first flags that build an OpenMP program, or none, which gives a serial library."""
        code = "#include <omp.h>\nint main(void) { return omp_get_max_threads() < 1; }\n"
        for compiling, linking in (["-fopenmp"], ["-fopenmp"]), (["-Xpreprocessor", "-fopenmp"], ["-lomp"]):
            try:
                objects = self.compile_probe("openmp", code, compiling)
                flags = linking + os.environ.get("LDFLAGS", "").split()
                self.compiler.link_executable(objects, "openmp", self.build_temp, extra_postargs=flags)
            except (CompileError, LinkError):
                continue
            return compiling, linking
        self.warn("this compiler has no OpenMP, so pcfast will use one thread")
        return [], []


modules = [
    Extension(
        f"pcfast._native.{path.stem}",
        [path.as_posix(), *(["csrc/dispatch.c"] if path.stem == "runtime" else [])],
        include_dirs=["csrc"],
        depends=sorted(glob("csrc/*")),
        extra_compile_args=["-g0"],
    )
    for path in sorted(Path("pcfast/_native").glob("*.pyx"))
]
setup(
    ext_modules=cythonize(modules, build_dir="build", compiler_directives={"cdivision": True}),
    cmdclass={"build_ext": BuildWithTargets},
)
