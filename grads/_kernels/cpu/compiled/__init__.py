"""Kernels that Numba compiles and XLA calls. Only `bridge` and `loops` import Numba."""
