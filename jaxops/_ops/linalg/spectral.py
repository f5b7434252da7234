"""The ops built on singular values: svd, svdvals, polar, pinv and cond."""

import math
from functools import partial
from numbers import Real
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from grads._core.bounded_jit import bounded_jit
from grads._core.powers_of_two import times_real
from grads._kernels.reference.linalg import matrices as mx
from grads._rules.linalg import polar as polar_rules
from grads._rules.linalg import svd as rules
from jaxops import _dtypes
from jaxops._checks.arrays import ArrayInput, as_array, as_operand
from jaxops._checks.attributes import require_static, static_bool
from jaxops._checks.shapes import aligned_shape, require_sane_size
from jaxops._checks.signature import public_op
from jaxops._ops.linalg.arguments import as_matrices, per_matrix

_ORDERS = ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf)


class SVD(NamedTuple):
    """x = U @ diag(S) @ Vh."""

    U: Array
    S: Array
    Vh: Array


class Polar(NamedTuple):
    """x = U @ P."""

    U: Array
    P: Array


jax.export.register_namedtuple_serialization(SVD, serialized_name="jaxops.SVD")
jax.export.register_namedtuple_serialization(Polar, serialized_name="jaxops.Polar")


@public_op(dtypes=_dtypes.ALL)
def svd(x: ArrayInput, full_matrices: bool = False) -> SVD:
    """The singular value decomposition `U, S, Vh`, with `S` descending. It is thin by default.

    A gradient through `S` alone is finite everywhere. Through a vector whose singular value is
    exactly repeated no derivative exists, and it is NaN. `polar` has one there.

    Examples:
        >>> U, S, Vh = jaxops.linalg.svd([[0, 2], [1, 0], [0, 0]])
        >>> U.shape, S.tolist(), Vh.shape
        ((3, 2), [2.0, 1.0], (2, 2))
    """
    full = static_bool("svd", "full_matrices", full_matrices)
    return _svd(as_operand("svd", "x", x), full)


@public_op(dtypes=_dtypes.ALL)
def svdvals(x: ArrayInput) -> Array:
    """The singular values of each matrix, descending. Their gradient is finite everywhere.

    Examples:
        >>> jaxops.linalg.svdvals([[3, 0], [0, -4]]).tolist()
        [4.0, 3.0]
    """
    return _svdvals(as_operand("svdvals", "x", x))


@public_op(dtypes=_dtypes.ALL)
def polar(x: ArrayInput, proper: bool = False) -> Polar:
    """`U`, the nearest matrix with orthonormal columns or rows, and the Hermitian `P = Uᴴ @ x`.

    With `proper`, `x` is real and square and `U` is the nearest rotation, as Kabsch's alignment
    needs. The derivatives are right at repeated singular values.

    Examples:
        >>> jax.grad(lambda x: jaxops.linalg.polar(x).U[0, 1])(jnp.eye(2)).tolist()
        [[0.0, 0.5], [-0.5, 0.0]]
    """
    return _polar(as_operand("polar", "x", x), static_bool("polar", "proper", proper))


@public_op(dtypes=_dtypes.ALL)
def pinv(x: ArrayInput, rcond: ArrayInput | None = None, hermitian: bool = False) -> Array:
    """The pseudo-inverse of each matrix. Its derivatives hold the number of kept values fixed.

    Singular values up to `rcond` times the largest count as 0. `rcond` is a number or one for each
    matrix, by default `max(1e-15, max(m, n) * eps)`. With `hermitian`, only the lower triangle
    is read.

    Examples:
        >>> jaxops.linalg.pinv([[2, 0], [0, 0]]).tolist()
        [[0.5, 0.0], [0.0, 0.0]]
    """
    cutoff = None if rcond is None else as_operand("pinv", "rcond", rcond)
    if isinstance(cutoff, float | int | np.ndarray) and not (np.asarray(cutoff).real >= 0).all():
        raise ValueError(f"pinv: rcond must be 0 or more, or None for the default; got {rcond}")
    hermitian = static_bool("pinv", "hermitian", hermitian)
    return _pinv(as_operand("pinv", "x", x), cutoff, hermitian)


@public_op(dtypes=_dtypes.ALL)
def cond(x: ArrayInput, p: float | str | None = None) -> Array:
    """The condition number of each matrix in the norm `p`: "fro", "nuc", ±1, ±2 or ±inf.

    None means 2. Only ±2 suits rectangular matrices. A singular matrix gives inf, or 0 for -2.

    Examples:
        >>> jaxops.linalg.cond([[[4, 0], [0, 1]], [[1, 0], [0, 0]]]).tolist()
        [4.0, inf]
    """
    require_static("cond", "p", p)
    order = 2 if p is None else p
    if isinstance(order, bool) or not isinstance(order, str | Real) or order not in _ORDERS:
        raise ValueError(f'cond: p must be None, "fro", "nuc", ±1, ±2 or ±inf, got {p!r}')
    return _cond(as_operand("cond", "x", x), order)


def _no_values(x: Array) -> Array:
    return x.real.sum(-1 if x.shape[-2] <= x.shape[-1] else -2)


@bounded_jit(1)
def _svd(x: Array, full: bool) -> SVD:
    x = as_matrices("svd", x, False)
    *batch, m, n = x.shape
    for side in (m, n) if full else ():
        require_sane_size("svd", "full_matrices=True", (*batch, side, side))
    if x.size != 0:
        return SVD(*per_matrix(lambda a: rules.svd(a, full), (2, 1, 2), x))
    shapes = [(m, m), (n, n)] if full else [(m, min(m, n)), (min(m, n), n)]
    u, vh = (jnp.broadcast_to(jnp.eye(*one, dtype=x.dtype), (*batch, *one)) for one in shapes)
    return SVD(u, _no_values(x), vh)


@bounded_jit()
def _svdvals(x: Array) -> Array:
    x = as_matrices("svdvals", x, False)
    return _no_values(x) if x.size == 0 else per_matrix(rules.svdvals, 1, x)


@bounded_jit(1)
def _polar(x: Array, proper: bool) -> Polar:
    x = as_matrices("polar", x, proper, "pass proper=False")
    if proper and jnp.iscomplexobj(x):
        raise TypeError(f"polar: x must be real for a rotation, got {x.dtype}; pass proper=False")
    require_sane_size("polar", "x", (*x.shape[:-2], x.shape[-1], x.shape[-1]))
    if x.size == 0:
        return Polar(x, x.mT @ x)
    return Polar(*per_matrix(lambda a: polar_rules.polar(a, proper), [2, 2], x))


@bounded_jit(2)
def _pinv(x: Array, rcond: Array | None, hermitian: bool) -> Array:
    x = as_matrices("pinv", x, hermitian, "pass hermitian=False")
    *batch, m, n = x.shape
    given = []
    if rcond is not None:
        rcond = as_array("pinv", "rcond", rcond, _dtypes.REAL)
        given.append(rcond.reshape(aligned_shape("pinv", "rcond", rcond.shape, batch)))

    def inverted(a: Array, rcond: Array | None = None) -> Array:
        info = jnp.finfo(a.dtype)
        cutoff = max(1e-15, max(m, n) * float(info.eps)) if rcond is None else rcond
        cutoffs = jnp.full(batch, cutoff, info.dtype)[..., None]
        a = mx.hermitian(a) if hermitian else a
        scale = mx.unit_scale(a)  # the derivative holds squares of the result
        tall = times_real(a if m >= n else a.mT, scale)
        result = times_real(rules.pinv(tall, cutoffs, hermitian)[0], scale)
        return result if m >= n else result.mT

    return x.mT if x.size == 0 else per_matrix(inverted, 2, x, *given)


@bounded_jit(1)
def _cond(x: Array, p: float | str) -> Array:
    x = as_matrices("cond", x, p not in (2, -2), "a rectangular matrix needs p to be None, 2 or -2")
    return x.real.sum((-2, -1)) if x.size == 0 else per_matrix(partial(rules.cond, p), 0, x)
