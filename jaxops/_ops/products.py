"""Products over axes, and sums of numbers that are held as their logarithms."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from grads._core.bounded_jit import bounded_jit
from grads._rules import logsumexp as log_rules
from grads._rules import products
from jaxops import _dtypes
from jaxops._checks.arrays import ArrayInput, as_array, as_operand
from jaxops._checks.attributes import canonical_axes, static_bool, static_ints
from jaxops._checks.sharding import spec_of, with_result_sharding
from jaxops._checks.signature import public_op
from jaxops._ops.scans import cast_later, integer_dtype

Axis = int | Sequence[int] | None


@public_op(dtypes=_dtypes.ALL, trailing=("out", "name"))
def prod(x: ArrayInput, axis: Axis = None, keepdim: bool = False, dtype: Any = None) -> Array:
    """The product over `axis`; None or an empty sequence reduces every axis.

    Unlike in jax.numpy, values and gradients that the dtype can hold do not overflow or underflow
    on the way. Derivatives are right at zeros. `dtype` is as in `cumprod`.

    Examples:
        >>> jax.grad(jaxops.prod)(jnp.array([2.0, 0.0, 3.0])).tolist()
        [0.0, 6.0, 0.0]
    """
    return _prod(*cast_later("prod", x, dtype, _dtypes.ALL), *_options("prod", axis, keepdim))


@public_op(dtypes=_dtypes.REAL)
def logsumexp(x: ArrayInput, axis: Axis = None, keepdim: bool = False) -> Array:
    """`log(sum(exp(x)))` over `axis`; None or an empty sequence reduces every axis.

    An entry of -inf gets a gradient of 0, even if all are -inf, where `jax.nn.logsumexp` gives
    NaN. Entries of +inf share the gradient. An empty axis gives -inf, and integers give floats.

    Examples:
        >>> jax.grad(jaxops.logsumexp)(jnp.array([-np.inf, -np.inf])).tolist()
        [0.0, 0.0]
    """
    return _logsumexp(as_operand("logsumexp", "x", x), *_options("logsumexp", axis, keepdim))


def _options(op: str, axis: Axis, keepdim: bool) -> tuple[tuple[int, ...], bool]:
    axes = () if axis is None else static_ints(op, "axis", axis)
    return axes, static_bool(op, "keepdim", keepdim)


def _reduced(
    op: str, rule: Callable[..., Array], empty: float, x: Array, given: tuple, keepdim: bool
) -> Array:
    """`rule(axis, x)` over several axes, which it gets as one. No entries give `empty`."""
    named = canonical_axes(op, given, x.ndim)
    axes = [axis for axis in range(x.ndim) if axis in named or not given]
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    shown = range(x.ndim) if keepdim else kept
    shape = [x.shape[axis] if axis in kept else 1 for axis in shown]

    def run(x: Array) -> Array:
        if x.size == 0:
            return jnp.full(shape, empty, x.dtype)
        before = [axis for axis in kept if axis < axes[-1]]
        after = kept[len(before) :]
        length = math.prod(x.shape[axis] for axis in axes)
        merged = [*(x.shape[axis] for axis in before), length, *(x.shape[axis] for axis in after)]
        return rule(len(before), x.transpose(before + axes + after).reshape(merged)).reshape(shape)

    spec = jax.P(*(spec_of(x)[axis] if axis in kept else None for axis in shown))
    return with_result_sharding(run, spec, x)


def _multiply_integers(axis: int, x: Array) -> Array:
    return x.prod(axis, x.dtype)


@bounded_jit(1, 2, 3)
def _prod(x: Array, dtype: np.dtype | None, axes: tuple[int, ...], keepdim: bool) -> Array:
    x = as_array("prod", "x", x)
    x = x.astype(integer_dtype(x.dtype, 4) if dtype is None else dtype)
    rule = _multiply_integers if x.dtype.kind in "biu" else products.prod
    return _reduced("prod", rule, 1, x, axes, keepdim)


@bounded_jit(1, 2)
def _logsumexp(x: Array, axes: tuple[int, ...], keepdim: bool) -> Array:
    x = as_array("logsumexp", "x", x, _dtypes.REAL)
    x = x.astype(_dtypes.inexact_dtype(x.dtype))
    return _reduced("logsumexp", log_rules.logsumexp, -math.inf, x, axes, keepdim)
