"""Ops that reduce over axes."""

import builtins
import math
from collections.abc import Sequence
from numbers import Real

import jax
import jax.numpy as jnp
from jax import Array

from grads._core.bounded_jit import bounded_jit
from grads._core.precision import widen
from grads._rules.extremes import extreme
from grads._rules.spread import deviation, variance
from jaxops import _dtypes
from jaxops._checks.arrays import ArrayInput, as_array, as_operand
from jaxops._checks.attributes import canonical_axes, require_static, static_bool, static_ints
from jaxops._checks.sharding import spec_of, with_result_sharding
from jaxops._checks.signature import public_op

Axis = int | Sequence[int] | None
# Paddle refuses these too: `values, indices = max(x, dim=1)` would unpack two rows of values.
_PYTORCH_KEYWORDS = dict.fromkeys(
    ("input", "dim", "other"),
    "PyTorch's op of this name also returns indices or compares two arrays. Write x and axis for "
    "the values; jax.numpy has argmax, argmin, maximum and minimum",
)


@public_op(dtypes=_dtypes.REAL, refuses=_PYTORCH_KEYWORDS)
def max(x: ArrayInput, axis: Axis = None, keepdim: bool = False) -> Array:
    """The largest entry over `axis`; None or an empty sequence reduces every axis.

    Ties share the gradient evenly, NaN propagates to result and gradient, and an empty axis raises.

    Examples:
        >>> jax.grad(jaxops.max)(jnp.array([1.0, 3.0, 3.0])).tolist()
        [0.0, 0.5, 0.5]
    """
    return _extreme("max", *_arguments("max", x, axis, keepdim))


@public_op(dtypes=_dtypes.REAL, refuses=_PYTORCH_KEYWORDS)
def min(x: ArrayInput, axis: Axis = None, keepdim: bool = False) -> Array:
    """The smallest entry over `axis`, with the rules of `max`.

    Examples:
        >>> jaxops.min([[1, 5], [4, 2]], axis=1).tolist()
        [1, 2]
    """
    return _extreme("min", *_arguments("min", x, axis, keepdim))


@public_op(dtypes=_dtypes.REAL)
def amax(x: ArrayInput, axis: Axis = None, keepdim: bool = False) -> Array:
    """The same as `max`.

    Examples:
        >>> jaxops.amax([[1, 5], [4, 2]], axis=0, keepdim=True).tolist()
        [[4, 5]]
    """
    return _extreme("amax", *_arguments("amax", x, axis, keepdim))


@public_op(dtypes=_dtypes.REAL)
def amin(x: ArrayInput, axis: Axis = None, keepdim: bool = False) -> Array:
    """The same as `min`.

    Examples:
        >>> jaxops.amin([[1, 5], [4, 2]]).tolist()
        1
    """
    return _extreme("amin", *_arguments("amin", x, axis, keepdim))


@public_op(dtypes=_dtypes.ALL)
def var(
    x: ArrayInput,
    axis: Axis = None,
    unbiased: bool | None = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Array:
    """The variance over `axis`. Unlike in NumPy, it divides by n - 1 by default.

    It divides by n if `unbiased` is false, or by `n - correction` if that is given; a divisor
    that is not positive gives NaN. Integers give floats. Nothing overflows or underflows on the
    way to a result that the dtype can hold.

    Examples:
        >>> jaxops.var([1, 2, 3]).tolist()
        1.0
    """
    lost = _correction("var", unbiased, correction)
    return _spread("var", *_arguments("var", x, axis, keepdim), lost)


@public_op(dtypes=_dtypes.ALL)
def std(
    x: ArrayInput,
    axis: Axis = None,
    unbiased: bool | None = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Array:
    """The square root of `var`. Its gradient at constant input is 0, where JAX's is NaN.

    Examples:
        >>> jaxops.std(np.array([300, -300], "float16"), unbiased=False).tolist()
        300.0
    """
    lost = _correction("std", unbiased, correction)
    return _spread("std", *_arguments("std", x, axis, keepdim), lost)


def _arguments(op: str, x: ArrayInput, axis: Axis, keepdim: bool) -> tuple[Array, tuple, bool]:
    return (
        as_operand(op, "x", x),
        () if axis is None else static_ints(op, "axis", axis),
        static_bool(op, "keepdim", keepdim),
    )


def _correction(op: str, unbiased: bool | None, correction: float | None) -> float:
    unbiased = unbiased is None or static_bool(op, "unbiased", unbiased)
    if correction is None:
        return float(unbiased)
    require_static(op, "correction", correction)
    if not isinstance(correction, Real) or not math.isfinite(correction):
        raise TypeError(f"{op}: correction must be a finite number, got {correction!r}")
    if not unbiased and correction == 1:  # Paddle's default, which yields to unbiased
        return 0.0
    if not unbiased and correction != 0:
        raise ValueError(f"{op}: unbiased=False contradicts correction={correction}; give only one")
    return float(correction)


def _axes(op: str, given: tuple[int, ...], ndim: int) -> tuple[int, ...]:
    axes = canonical_axes(op, given, ndim)
    return tuple(axis for axis in range(ndim) if axis in axes or not given)


@bounded_jit(0, 2, 3)
def _extreme(op: str, x: Array, given: tuple[int, ...], keepdim: bool) -> Array:
    x = as_array(op, "x", x, _dtypes.REAL)
    axes, largest = _axes(op, given, x.ndim), op.endswith("max")
    if any(x.shape[axis] == 0 for axis in axes):
        raise ValueError(
            f"{op}: x has shape {x.shape}, so an axis to reduce is empty and has no {op}; "
            "choose another axis or handle empty input first"
        )
    if not jnp.issubdtype(x.dtype, jnp.floating):
        return (jnp.max if largest else jnp.min)(x, axes, keepdims=keepdim)
    result = extreme(largest, axes, x)
    return result if keepdim else result.squeeze(axes)


@bounded_jit(0, 2, 3, 4)
def _spread(op: str, x: Array, given: tuple[int, ...], keepdim: bool, correction: float) -> Array:
    x = as_array(op, "x", x)
    axes = _axes(op, given, x.ndim)
    count = math.prod(x.shape[axis] for axis in axes)
    if jax.export.is_symbolic_dim(count):
        raise TypeError(f"{op}: axis must have a static size, but x has shape {x.shape}")
    dtype = _dtypes.inexact_dtype(x.dtype)

    def measure(x: Array) -> Array:
        if x.size == 0 or count <= builtins.max(correction, 0):
            return x.astype(dtype).real.sum(axes, keepdims=True) * jnp.nan
        if x.dtype.kind in "iu":  # distances are exact even where the integers do not fit a float
            x = (x - x.min(axes, keepdims=True)).astype(f"uint{8 * x.dtype.itemsize}")
        spread = variance if op == "var" else deviation
        return spread(widen(x.astype(dtype)), axes, count - correction)

    spec = jax.P(*(None if axis in axes else entry for axis, entry in enumerate(spec_of(x))))
    result = with_result_sharding(measure, spec, x).astype(jnp.finfo(dtype).dtype)
    return result if keepdim else result.squeeze(axes)
