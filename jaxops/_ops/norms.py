"""norm and normalize."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from grads._core.bounded_jit import bounded_jit
from grads._core.precision import widen
from grads._rules.linalg.padding import ignoring_unused
from grads._rules.linalg.svd import svdvals
from grads._rules.norms import norm_and_unit
from jaxops import _dtypes
from jaxops._checks.arrays import ArrayInput, as_array, as_dtype, as_operand
from jaxops._checks.attributes import (
    canonical_axes,
    canonical_axis,
    require_static,
    static_bool,
    static_int,
    static_ints,
)
from jaxops._checks.sharding import sharded_like, spec_of, with_result_sharding
from jaxops._checks.signature import public_op

# A matrix norm that is a vector norm of the singular values.
_OF_SINGULAR_VALUES: dict[Any, float] = {"nuc": 1, 2: math.inf, -2: -math.inf}


@public_op(dtypes=_dtypes.ALL, aliases={"A": "x", "ord": "p"}, trailing=("out", "dtype", "name"))
def norm(
    x: ArrayInput,
    p: float | str | None = None,
    axis: int | Sequence[int] | None = None,
    keepdim: bool = False,
    *,
    dtype: Any = None,
) -> Array:
    """The `p`-norm over `axis`, or of all entries. It is 2 by default.

    Over two axes it is a matrix norm, and `p` is "fro", "nuc", ±1, ±2 or ±inf; as in Paddle, the
    default there is the largest singular value. Nothing overflows or underflows on the way, and the
    gradient at 0 is 0. `x` is first cast to any `dtype`.

    Examples:
        >>> f"{jaxops.linalg.norm([3e20, 4e20]):.4g}"
        '5e+20'
    """
    order = (
        p
        if isinstance(p, str) and p in ("fro", "nuc")
        else _number("norm", "p", 2 if p is None else p)
    )
    axes = () if axis is None else static_ints("norm", "axis", axis)
    cast = None if dtype is None else as_dtype("norm", dtype, _dtypes.INEXACT)
    return _norm(
        as_operand("norm", "x", x), order, axes, static_bool("norm", "keepdim", keepdim), cast
    )


@public_op(dtypes=_dtypes.ALL, aliases={"eps": "epsilon"}, trailing=("out", "name"))
def normalize(x: ArrayInput, p: float = 2, axis: int = 1, epsilon: float = 1e-12) -> Array:
    """`x / max(norm(x, p, axis), epsilon)`, also where that norm would overflow.

    Examples:
        >>> jaxops.normalize([[0, -3e38], [0, 0]]).tolist()
        [[0.0, -1.0], [0.0, 0.0]]
    """
    p, epsilon = _number("normalize", "p", p), _number("normalize", "epsilon", epsilon)
    if epsilon < 0:
        raise ValueError(f"normalize: epsilon must be 0 or more, got {epsilon}")
    return _normalize(
        as_operand("normalize", "x", x), p, static_int("normalize", "axis", axis), epsilon
    )


def _number(op: str, name: str, value: Any) -> float:
    require_static(op, name, value)
    number = value.item() if getattr(value, "shape", None) == () else value
    if not isinstance(number, Real) or math.isnan(number):
        others = ', "fro" or "nuc"' * (op == "norm")
        raise ValueError(f"{op}: {name} must be a number{others}, got {value!r}")
    return float(number)


def _vector_norm(p: float, axes: tuple[int, ...], x: Array) -> Array:
    return norm_and_unit(p, axes, 0.0, x)[0]


def _matrix_norm(p: Any, rows: int, columns: int, x: Array) -> Array:
    if p in _OF_SINGULAR_VALUES:
        s = ignoring_unused(svdvals)(jnp.moveaxis(x, (rows, columns), (-2, -1)))
        size = _vector_norm(_OF_SINGULAR_VALUES[p], (s.ndim - 1,), s)
        return jnp.expand_dims(size[..., 0], (rows, columns))
    summed, compared = (rows, columns) if abs(p) == 1 else (columns, rows)
    return _vector_norm(math.copysign(math.inf, p), (compared,), _vector_norm(1, (summed,), x))


@bounded_jit(1, 2, 3, 4)
def _norm(x: Array, p: Any, given: tuple[int, ...], keepdim: bool, cast: Any) -> Array:
    x = as_array("norm", "x", x)
    if cast is not None and jnp.iscomplexobj(x) and cast.kind != "c":
        raise TypeError(f"norm: x is complex, so dtype must be too; got {cast}")
    x = x.astype(_dtypes.inexact_dtype(x.dtype) if cast is None else cast)
    axes = canonical_axes("norm", given, x.ndim)[: x.ndim] or tuple(range(x.ndim))
    is_matrix = p == "nuc" or (len(given) == 2 and p != "fro")
    if is_matrix and (
        len(axes) != 2 or p not in (*_OF_SINGULAR_VALUES, 1, -1, math.inf, -math.inf)
    ):
        raise ValueError(
            'norm: a matrix norm needs two axes, and p must be "fro", "nuc", ±1, ±2 or ±inf; '
            f"got axes {list(axes)} and p={p!r}. For a vector norm of two axes, merge them first"
        )

    def measure(x: Array) -> Array:
        if x.size == 0:
            return x.real.sum(axes, keepdims=True)
        if is_matrix:
            return _matrix_norm(p, axes[0], axes[1], x)
        return _vector_norm(2 if p == "fro" else p, tuple(sorted(axes)), x)

    spec = jax.P(*(None if axis in axes else entry for axis, entry in enumerate(spec_of(x))))
    result = with_result_sharding(measure, spec, widen(x)).astype(jnp.finfo(x.dtype).dtype)
    return result if keepdim else result.squeeze(axes)


@bounded_jit(1, 2, 3)
def _normalize(x: Array, p: float, axis: int, epsilon: float) -> Array:
    x = as_array("normalize", "x", x)
    x = x.astype(_dtypes.inexact_dtype(x.dtype))
    axes = (canonical_axis("normalize", axis, x.ndim),)[: x.ndim]

    if x.size == 0:
        return x
    return sharded_like(lambda x: norm_and_unit(p, axes, epsilon, x)[1], widen(x)).astype(x.dtype)
