"""What every linear algebra op does to its matrices before and after the kernel."""

from collections.abc import Callable
from typing import Any

import jax
from jax import Array

from grads._core.precision import widen
from jaxops import _dtypes
from jaxops._checks.arrays import as_array
from jaxops._checks.shapes import require_sane_size
from jaxops._checks.sharding import spec_of, with_result_sharding


def as_matrices(op: str, x: Array, square: bool, remedy: str = "") -> Array:
    """`x` as a batch of float or complex matrices."""
    x = as_array(op, "x", x)
    if x.ndim < 2:
        raise ValueError(
            f"{op}: x must be a matrix or a batch of matrices, got shape {x.shape}; "
            "reshape it to (..., rows, columns)"
        )
    if square and x.shape[-2] != x.shape[-1]:
        raise ValueError(
            f"{op}: x must be square in its last two axes, got shape {x.shape}; {remedy}"
        )
    require_sane_size(op, "x", x.shape[:-2])  # even empty matrices have results
    return x.astype(_dtypes.inexact_dtype(x.dtype))


def per_matrix(function: Callable[..., Any], ranks: Any, x: Array, *rest: Array) -> Any:
    """`function` of `x` in at least float32, rounded back to the precision of `x`.

    Each result has the batch axes of `x`, sharded alike, and as many more as `ranks` says.
    """
    batch = spec_of(x)[:-2]
    specs = jax.tree.map(lambda rank: jax.P(*batch, *[None] * rank), ranks)
    wide = widen(x)
    results = with_result_sharding(function, specs, wide, *rest)
    return results if wide.dtype == x.dtype else jax.tree.map(lambda y: y.astype(x.dtype), results)
