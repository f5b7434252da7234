"""Ops that accumulate along an axis."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from grads._core.bounded_jit import bounded_jit
from grads._rules import logsumexp, products, scans
from jaxops import _dtypes
from jaxops._checks.arrays import ArrayInput, as_array, as_dtype, as_operand, as_value
from jaxops._checks.attributes import canonical_axis, static_int
from jaxops._checks.sharding import spec_of, with_result_sharding
from jaxops._checks.signature import public_op
from jaxops._ops.picked import Picked


@public_op(dtypes=_dtypes.ALL)
def cumsum(x: ArrayInput, axis: int | None = None, dtype: Any = None) -> Array:
    """The running sum along `axis`; None flattens `x`.

    Unlike in jax.numpy, a float sum is within about one rounding of the exact one at any length,
    in half precision too. `x` is cast to `dtype` first. Without one, bools and narrower integers
    are summed in the default integer dtype.

    Examples:
        >>> jaxops.cumsum(jnp.ones(1000, "bfloat16"))[-1].tolist()
        1000.0
    """
    return _cumsum(*cast_later("cumsum", x, dtype, _dtypes.ALL), _axis("cumsum", "axis", axis))


@public_op(dtypes=_dtypes.ALL, aliases={"axis": "dim"})
def cumprod(x: ArrayInput, dim: int | None = None, *, dtype: Any = None) -> Array:
    """The running product along `dim`; None flattens `x`.

    Unlike in jax.numpy, values and gradients that the dtype can hold do not overflow or underflow
    on the way. Derivatives are right at zeros. `x` is cast to `dtype` first. Without one, bools
    and integers of under 32 bits are multiplied in the default integer dtype.

    Examples:
        >>> jaxops.cumprod([2.0**100, 2.0**100, 2.0**-100, 2.0**-100])[-1].tolist()
        1.0
    """
    return _cumprod(*cast_later("cumprod", x, dtype, _dtypes.ALL), _axis("cumprod", "dim", dim))


@public_op(dtypes=_dtypes.REAL)
def cummax(x: ArrayInput, axis: int | None = None, dtype: Any = "int64") -> Picked:
    """The running maximum along `axis`, and where it is; None flattens `x`.

    Of equal entries the last is taken, and it gets the whole gradient, which `lax.cummax` would
    share. NaN propagates. The indices have `dtype`, which is int32 unless `jax_enable_x64` is on.

    Examples:
        >>> [part.tolist() for part in jaxops.cummax([1, 3, 3, 2])]
        [[1, 3, 3, 3], [0, 1, 2, 2]]
    """
    return _extreme("cummax", *_extreme_arguments("cummax", x, axis, dtype))


@public_op(dtypes=_dtypes.REAL)
def cummin(x: ArrayInput, axis: int | None = None, dtype: Any = "int64") -> Picked:
    """The running minimum along `axis`, and where it is, with the rules of `cummax`.

    Examples:
        >>> [part.tolist() for part in jaxops.cummin([2, 3, 1])]
        [[2, 2, 1], [0, 0, 2]]
    """
    return _extreme("cummin", *_extreme_arguments("cummin", x, axis, dtype))


@public_op(dtypes=_dtypes.REAL)
def logcumsumexp(x: ArrayInput, axis: int | None = None, dtype: Any = None) -> Array:
    """The running `logsumexp` along `axis`; None flattens `x`.

    An entry of -inf gets a gradient of 0, where `lax.cumlogsumexp` gives NaN. `x` is cast to the
    float `dtype` first. Without one, integers give floats.

    Examples:
        >>> x = jnp.array([-np.inf, -np.inf, 1.5])
        >>> jax.grad(lambda x: jaxops.logcumsumexp(x)[-1])(x).tolist()
        [0.0, 0.0, 1.0]
    """
    op = "logcumsumexp"
    return _logcumsumexp(*cast_later(op, x, dtype, _dtypes.FLOAT), _axis(op, "axis", axis))


def cast_later(op: str, x: ArrayInput, dtype: Any, dtypes: tuple[str, ...]) -> tuple[Any, Any]:
    """`x`, ready to be cast to `dtype`, and that dtype if there is one."""
    if dtype is None:
        return as_operand(op, "x", x), None
    dtype = as_dtype(op, dtype, dtypes)
    return as_value(op, "x", x, dtype), dtype


def integer_dtype(dtype: np.dtype, least_bytes: int) -> np.dtype:
    """The default integer dtype in place of bools, and of integers that are narrower than asked."""
    is_narrow = dtype.kind in "biu" and dtype.itemsize < least_bytes
    return jax.dtypes.canonicalize_dtype(int) if is_narrow else dtype


def _axis(op: str, name: str, axis: int | None) -> int | None:
    return None if axis is None else static_int(op, name, axis)


def _extreme_arguments(op: str, x: ArrayInput, axis: int | None, dtype: Any) -> tuple[Any, ...]:
    return as_operand(op, "x", x), as_dtype(op, dtype, ("int32", "int64")), _axis(op, "axis", axis)


def _scanned(op: str, rule: Callable[..., Any], x: Array, given: int | None, name: str) -> Any:
    """`rule(axis, x)`, for an array of any shape and layout."""
    axis = 0 if given is None else canonical_axis(op, given, x.ndim, name)
    shape = (x.size,) if given is None else x.shape

    def run(x: Array) -> Any:
        if x.size == 0:  # a rule needs an element
            types = jax.eval_shape(partial(rule, 0), jax.ShapeDtypeStruct((1,), x.dtype))
            return jax.tree.map(lambda result: x.reshape(shape).astype(result.dtype), types)
        return jax.tree.map(lambda result: result.reshape(shape), rule(axis, x.reshape(shape or 1)))

    return with_result_sharding(run, jax.P(*spec_of(x) if shape == x.shape else ()), x)


@bounded_jit(1, 2)
def _cumsum(x: Array, dtype: np.dtype | None, axis: int | None) -> Array:
    x = as_array("cumsum", "x", x)
    x = x.astype(
        integer_dtype(x.dtype, jax.dtypes.canonicalize_dtype(int).itemsize)
        if dtype is None
        else dtype
    )
    return _scanned("cumsum", _any_so_far if x.dtype == bool else scans.cumsum, x, axis, "axis")


def _any_so_far(axis: int, x: Array) -> Array:
    return scans.RunningExtreme(axis, largest=True)(x)[0]


def _multiply_integers(axis: int, x: Array) -> Array:
    return jnp.cumprod(x, axis, x.dtype)


@bounded_jit(1, 2)
def _cumprod(x: Array, dtype: np.dtype | None, axis: int | None) -> Array:
    x = as_array("cumprod", "x", x)
    x = x.astype(integer_dtype(x.dtype, 4) if dtype is None else dtype)
    rule = _multiply_integers if x.dtype.kind in "biu" else products.cumprod
    return _scanned("cumprod", rule, x, axis, "dim")


@bounded_jit(0, 2, 3)
def _extreme(op: str, x: Array, dtype: np.dtype, axis: int | None) -> Picked:
    def rule(axis: int, x: Array) -> Picked:
        if not jax.export.is_symbolic_dim(x.shape[axis]) and x.shape[axis] > 2**31:
            raise ValueError(f"{op}: axis must have at most 2**31 entries; scan it in parts")
        values, indices = scans.RunningExtreme(axis, op == "cummax")(x)
        return Picked(values, indices.astype(dtype))

    return _scanned(op, rule, as_array(op, "x", x, _dtypes.REAL), axis, "axis")


@bounded_jit(1, 2)
def _logcumsumexp(x: Array, dtype: np.dtype | None, axis: int | None) -> Array:
    x = as_array("logcumsumexp", "x", x, _dtypes.REAL)
    x = x.astype(_dtypes.inexact_dtype(x.dtype) if dtype is None else dtype)
    return _scanned("logcumsumexp", logsumexp.logcumsumexp, x, axis, "axis")
