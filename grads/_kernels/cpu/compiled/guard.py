"""A run-time check that fails through XLA's error return."""

import jax.numpy as jnp
from jax import Array

from grads._core.check import Check
from grads._kernels.cpu.compiled import plans
from grads._kernels.cpu.compiled.launch import as_bits, as_words, carrier, launch


def report(check: Check, values: Array, partitioned: bool, can_raise: bool) -> Array:
    if partitioned:  # XLA would gather the values for a call that it cannot split
        values = jnp.stack([values.min(), values.max()])
    values = as_words(values)
    limits = jnp.iinfo(values.dtype)
    low, high = max(check.low, limits.min), min(check.high, limits.max)
    plan = plans.encode(
        plans.RANGE, low=as_bits(low), reach=as_bits(high - low), is_empty=low > high
    )
    (failed,) = launch(
        ("guard", carrier(values.dtype)),
        plan,
        [values],
        [((), bool)],
        work=values.nbytes // 2,
        check=check,
        pinned=not partitioned,  # XLA's partitioner refuses side effects
        gives_verdict=True,
    )
    return failed
