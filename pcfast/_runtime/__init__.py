"""The process around a call: threads, progress bars, optional libraries and the configuration."""

from . import system  # noqa: F401  (it looks at the process before the kernels load their OpenMP)
