"""The ops on square matrices: solve, inv, det, slogdet and matrix_exp."""

import jax.numpy as jnp
from jax import Array

from grads._core.bounded_jit import bounded_jit
from grads._rules.linalg import lu
from grads._rules.linalg.exponential import exponential
from grads._rules.linalg.solve import solve as solve_rule
from jaxops import _dtypes
from jaxops._checks.arrays import ArrayInput, as_array, as_operand
from jaxops._checks.attributes import static_bool
from jaxops._checks.signature import public_op
from jaxops._ops.linalg.arguments import as_matrices, per_matrix, per_system

_USE_SVDVALS = "for the volume that a rectangular matrix spans, multiply its svdvals"


@public_op(dtypes=_dtypes.ALL, aliases={"A": "x", "B": "y"})
def solve(x: ArrayInput, y: ArrayInput, left: bool = True) -> Array:
    """The solution of `x @ out = y`, or of `out @ x = y` if `left` is false.

    `y` is a batch of vectors if it is 1-d or has the shape `x.shape[:-1]`, and otherwise a batch
    of matrices. Batches broadcast. A singular matrix gives non-finite entries, not an error.

    Examples:
        >>> jaxops.linalg.solve([[3, 1], [1, 2]], [9, 8]).tolist()
        [2.0, 3.0]
    """
    x, y = as_operand("solve", "x", x), as_operand("solve", "y", y)
    return _solve(x, y, static_bool("solve", "left", left))


@public_op(dtypes=_dtypes.ALL)
def inv(x: ArrayInput) -> Array:
    """The inverse of each matrix. A singular one gives non-finite entries, not an error.

    Examples:
        >>> jaxops.linalg.inv([[2, 1], [1, 1]]).tolist()
        [[1.0, -1.0], [-1.0, 2.0]]
    """
    return _inv(as_operand("inv", "x", x))


@public_op(dtypes=_dtypes.ALL)
def det(x: ArrayInput) -> Array:
    """The determinant of each matrix. Its derivatives of any order are right at every rank.

    Examples:
        >>> jax.grad(jaxops.linalg.det)(jnp.diag(jnp.arange(4.0)))[0, 0].tolist()
        6.0
    """
    return _det(as_operand("det", "x", x))


@public_op(dtypes=_dtypes.ALL)
def slogdet(x: ArrayInput) -> Array:
    """The sign and the log of the size of each determinant, as one array of shape `(2, *batch)`.

    It does not overflow where `det` does. A singular matrix gives 0 and -inf. For complex input
    both rows are complex.

    Examples:
        >>> sign, logarithm = jaxops.linalg.slogdet(10 * jnp.eye(40))
        >>> sign.tolist(), round(logarithm.tolist(), 3)
        (1.0, 92.103)
    """
    return _slogdet(as_operand("slogdet", "x", x))


@public_op(dtypes=_dtypes.ALL)
def matrix_exp(x: ArrayInput) -> Array:
    """The exponential of each matrix, however large its norm. That of a number is `exp`.

    Examples:
        >>> jaxops.linalg.matrix_exp([[0, 5], [0, 0]]).tolist()
        [[1.0, 5.0], [0.0, 1.0]]
    """
    return _matrix_exp(as_operand("matrix_exp", "x", x))


@bounded_jit()
def _matrix_exp(x: Array) -> Array:
    if as_array("matrix_exp", "x", x).ndim == 0:
        return jnp.exp(x)
    x = as_matrices("matrix_exp", x, True, "for each entry's exponential, use jnp.exp")
    return x if x.size == 0 else per_matrix(exponential, 2, x)


@bounded_jit(2)
def _solve(x: Array, y: Array, left: bool) -> Array:
    x, y = as_array("solve", "x", x), as_array("solve", "y", y)
    dtype = _dtypes.inexact_dtype(jnp.result_type(x, y))
    x = as_matrices("solve", x.astype(dtype), True, "for least squares, use pinv(x) @ y")
    is_vector = y.ndim == 1 or y.shape == x.shape[:-1]
    axis = -2 if left and not is_vector else -1
    if y.ndim == 0 or y.shape[axis] != x.shape[-1]:
        raise ValueError(
            f"solve: y has shape {y.shape}, but x of shape {x.shape} needs size {x.shape[-1]} on "
            f"axis {axis} of y; pass a batch of vectors with the shape x.shape[:-1], or as matrices"
        )
    a = x if left else x.mT
    b = y[..., None] if is_vector else y if left else y.mT
    out = per_system("solve", solve_rule, a, b.astype(dtype))
    return out[..., 0] if is_vector else out if left else out.mT


@bounded_jit()
def _inv(x: Array) -> Array:
    x = as_matrices("inv", x, True, "use pinv for a rectangular matrix")
    return x if x.size == 0 else per_matrix(lu.inv, 2, x)


@bounded_jit()
def _det(x: Array) -> Array:
    x = as_matrices("det", x, True, _USE_SVDVALS)
    return 1 + x.sum((-2, -1)) if x.size == 0 else per_matrix(lu.det, [0], x)[0]


@bounded_jit()
def _slogdet(x: Array) -> Array:
    x = as_matrices("slogdet", x, True, _USE_SVDVALS)
    if x.size == 0:  # an empty sum gives zeros that are sharded like the batch
        return jnp.stack([value + x.sum((-2, -1)) for value in (1, 0)])
    return jnp.stack(per_matrix(lu.slogdet, [0, 0], x))
