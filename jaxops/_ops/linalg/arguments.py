"""What every linear algebra op does to its matrices before and after the kernel."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from grads._core.kernel import vary_together
from grads._core.precision import widen
from grads._rules.linalg.padding import ignoring_unused
from jaxops import _dtypes
from jaxops._checks.arrays import as_array
from jaxops._checks.shapes import joint_shape, require_sane_size
from jaxops._checks.sharding import first_use, spec_of, with_result_sharding


def as_matrices(op: str, x: Array, square: bool, remedy: str = "", name: str = "x") -> Array:
    """`x` as a batch of float or complex matrices."""
    x = as_array(op, name, x)
    if x.ndim < 2:
        raise ValueError(
            f"{op}: {name} must be a matrix or a batch of matrices, got shape {x.shape}; "
            "reshape it to (..., rows, columns)"
        )
    if square and x.shape[-2] != x.shape[-1]:
        raise ValueError(
            f"{op}: {name} must be square in its last two axes, got shape {x.shape}; {remedy}"
        )
    require_sane_size(op, name, x.shape[:-2])  # even empty matrices have results
    return x.astype(_dtypes.inexact_dtype(x.dtype))


def per_matrix(function: Callable[..., Any], ranks: Any, x: Array, *rest: Array) -> Any:
    """`function` of `x` in at least float32, rounded back to the precision of `x`.

    Each result has the batch axes of `x`, sharded alike, and as many more as `ranks` says.
    """
    batch = spec_of(x)[:-2]
    specs = jax.tree.map(lambda rank: jax.P(*batch, *[None] * rank), ranks)
    wide = widen(x)
    results = with_result_sharding(ignoring_unused(function), specs, wide, *rest)
    return results if wide.dtype == x.dtype else jax.tree.map(lambda y: y.astype(x.dtype), results)


def as_system(op: str, **operands: Array) -> tuple[Array, Array]:
    """Square matrices and then their right-hand sides, by name, in one dtype."""
    (first, a), (second, b) = ((name, as_array(op, name, x)) for name, x in operands.items())
    dtype = jnp.result_type(a, b)
    a = as_matrices(op, a.astype(dtype), True, "check the order of the arguments", first)
    if b.ndim < 2 or b.shape[-2] != a.shape[-1]:
        raise ValueError(
            f"{op}: {second} has shape {b.shape}, but {first} of shape {a.shape} needs matrices of "
            f"{a.shape[-1]} rows; pass vectors as {second}[..., None]"
        )
    return a, b.astype(a.dtype)


def per_system(op: str, solve: Callable[[Array, Array], Array], a: Array, b: Array) -> Array:
    """`solve(a, b)` in at least float32. Batches broadcast, but a shared `a` stays shared."""
    batch = joint_shape(
        op, **{"the matrices' batch": a.shape[:-2], "the right side's batch": b.shape[:-2]}
    )
    require_sane_size(op, "x and y", batch + b.shape[-2:])
    wide = [jnp.expand_dims(widen(z), range(len(batch) + 2 - z.ndim)) for z in (a, b)]

    def solved(a: Array, b: Array) -> Array:
        b = jnp.broadcast_to(b, batch + b.shape[-2:])
        return b if b.size == 0 else ignoring_unused(solve)(*vary_together(a, b))

    axes = [of_b or of_a for of_a, of_b in zip(*map(spec_of, wide), strict=True)]
    return with_result_sharding(solved, first_use(*axes[:-2], None, None), *wide).astype(a.dtype)
