"""The ops that give or take a triangular matrix: cholesky, qr and their solves."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from grads._core.bounded_jit import bounded_jit
from grads._kernels.reference.linalg.triangular import Triangle
from grads._rules.linalg import triangular as rules
from grads._rules.linalg.solve import solve_triangular
from jaxops import _dtypes
from jaxops._checks.arrays import ArrayInput, as_operand
from jaxops._checks.attributes import one_of, static_bool
from jaxops._checks.shapes import require_sane_size
from jaxops._checks.signature import public_op
from jaxops._ops.linalg.arguments import as_matrices, as_system, per_matrix, per_system


class QR(NamedTuple):
    """x = Q @ R."""

    Q: Array
    R: Array


jax.export.register_namedtuple_serialization(QR, serialized_name="jaxops.QR")


@public_op(dtypes=_dtypes.ALL)
def cholesky(x: ArrayInput, upper: bool = False) -> Array:
    """The lower triangular `L` with `x = L @ Lᴴ`, or `Lᴴ` if `upper`.

    Only that triangle of `x` is read. A matrix that is not positive definite gives NaN.

    Examples:
        >>> jaxops.linalg.cholesky([[4, 2], [2, 10]]).tolist()
        [[2.0, 0.0], [1.0, 3.0]]
    """
    return _cholesky(as_operand("cholesky", "x", x), static_bool("cholesky", "upper", upper))


@public_op(dtypes=_dtypes.ALL)
def cholesky_solve(x: ArrayInput, y: ArrayInput, upper: bool = False) -> Array:
    """The solution of `A @ out = x`, where `y` is `cholesky(A, upper)`. Batches broadcast.

    Examples:
        >>> jaxops.linalg.cholesky_solve([[8], [22]], [[2, 0], [1, 3]]).tolist()
        [[1.0], [2.0]]
    """
    x, y = as_operand("cholesky_solve", "x", x), as_operand("cholesky_solve", "y", y)
    return _cholesky_solve(x, y, static_bool("cholesky_solve", "upper", upper))


@public_op(dtypes=_dtypes.ALL)
def triangular_solve(
    x: ArrayInput,
    y: ArrayInput,
    upper: bool = True,
    transpose: bool = False,
    unitriangular: bool = False,
) -> Array:
    """The solution of `T @ out = y`, where `T` is the upper or the lower triangle of `x`.

    `transpose` takes the transpose of `T`, and `unitriangular` takes its diagonal as ones.
    Batches broadcast. A zero on the diagonal gives non-finite entries, not an error.

    Examples:
        >>> jaxops.linalg.triangular_solve([[2, 1], [0, 4]], [[4], [8]]).tolist()
        [[1.0], [2.0]]
    """
    op, flags = "triangular_solve", {"upper": upper, "transpose": transpose}
    upper, transpose = (static_bool(op, *flag) for flag in flags.items())
    part = Triangle(not upper, static_bool(op, "unitriangular", unitriangular))
    return _triangular_solve(as_operand(op, "x", x), as_operand(op, "y", y), part, transpose)


@public_op(dtypes=_dtypes.ALL)
def qr(x: ArrayInput, mode: str = "reduced") -> QR | Array:
    """`Q` with orthonormal columns and an upper triangular `R`, with LAPACK's signs.

    `mode` is "reduced", "complete" for a square `Q`, or "r" for `R` alone.

    Examples:
        >>> jaxops.linalg.qr([[3, 0], [4, 5]], "r").round().tolist()
        [[-5.0, -4.0], [0.0, 3.0]]
    """
    return _qr(as_operand("qr", "x", x), one_of("qr", "mode", mode, ("reduced", "complete", "r")))


@bounded_jit(1)
def _cholesky(x: Array, upper: bool) -> Array:
    x = as_matrices("cholesky", x, True, "for a rectangular matrix, use qr")
    if x.size == 0:
        return x
    return per_matrix(rules.cholesky, 2, x.mT).mT if upper else per_matrix(rules.cholesky, 2, x)


@bounded_jit(2)
def _cholesky_solve(x: Array, y: Array, upper: bool) -> Array:
    def solved(factor: Array, b: Array) -> Array:
        first, second = (factor.conj(), factor) if upper else (factor, factor.conj())
        b = solve_triangular(first, b, Triangle(not upper), transposed=upper)
        return solve_triangular(second, b, Triangle(not upper), transposed=not upper)

    return per_system("cholesky_solve", solved, *as_system("cholesky_solve", y=y, x=x))


@bounded_jit(2, 3)
def _triangular_solve(x: Array, y: Array, part: Triangle, transposed: bool) -> Array:
    solved = partial(solve_triangular, part=part, transposed=transposed)
    return per_system("triangular_solve", solved, *as_system("triangular_solve", x=x, y=y))


@bounded_jit(1)
def _qr(x: Array, mode: str) -> QR | Array:
    x, full = as_matrices("qr", x, False), mode == "complete"
    *batch, m, n = x.shape
    if full:
        require_sane_size("qr", 'mode="complete"', (*batch, m, m))
    if x.size == 0:
        k = m if full else min(m, n)
        q, r = jnp.broadcast_to(jnp.eye(m, k, dtype=x.dtype), (*batch, m, k)), x[..., :k, :]
    else:
        q, r = per_matrix(lambda a: rules.qr(a, full), [2, 2], x)
    return r if mode == "r" else QR(q, r)
