"""The benchmark: jaxops beside jax.numpy, PyTorch and Paddle, each in its own process."""

from jaxops.bench.own import BenchReport, BenchRow, bench_op

__all__ = ["BenchReport", "BenchRow", "bench_op"]
