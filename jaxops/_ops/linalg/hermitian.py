"""The ops on Hermitian matrices: eigh, eigvalsh and hermitian_function."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from grads._core.bounded_jit import bounded_jit
from grads._core.kernel import vary_together
from grads._core.precision import widen, widened_dtype
from grads._kernels.reference.linalg.matrices import adjoint
from grads._rules.linalg import eigh as rules
from grads._rules.linalg import functions
from grads._rules.linalg.padding import ignoring_unused
from jaxops import _dtypes
from jaxops._checks.arrays import ArrayInput, as_array, as_operand
from jaxops._checks.attributes import one_of
from jaxops._checks.sharding import sharded_like, without_explicit_mesh
from jaxops._checks.signature import public_op
from jaxops._ops.linalg.arguments import as_matrices, per_matrix

_USE_SVD = "for a rectangular matrix, use svd"


class Eigh(NamedTuple):
    """x = eigenvectors @ diag(eigenvalues) @ eigenvectorsᴴ."""

    eigenvalues: Array
    eigenvectors: Array


jax.export.register_namedtuple_serialization(Eigh, serialized_name="jaxops.Eigh")


@public_op(dtypes=_dtypes.ALL)
def eigh(x: ArrayInput, UPLO: str = "L") -> Eigh:
    """The eigenvalues of each Hermitian matrix, ascending, and its eigenvectors as columns.

    Only the lower ("L") or upper ("U") triangle is read. The vector of a repeated value has no
    derivative, and it is NaN; the others keep theirs. `hermitian_function` has one there.

    Examples:
        >>> values, vectors = jaxops.linalg.eigh([[5, 0], [0, 2]])
        >>> values.tolist(), abs(vectors).tolist()
        ([2.0, 5.0], [[0.0, 1.0], [1.0, 0.0]])
    """
    return _eigh(as_operand("eigh", "x", x), one_of("eigh", "UPLO", UPLO, "LU"))


@public_op(dtypes=_dtypes.ALL)
def eigvalsh(x: ArrayInput, UPLO: str = "L") -> Array:
    """The eigenvalues of `eigh`. Their gradient is finite everywhere.

    Examples:
        >>> jaxops.linalg.eigvalsh([[2, 1], [1, 2]]).round().tolist()
        [1.0, 3.0]
    """
    return _eigvalsh(as_operand("eigvalsh", "x", x), one_of("eigvalsh", "UPLO", UPLO, "LU"))


@public_op(dtypes=_dtypes.ALL)
def hermitian_function(x: ArrayInput, f: Callable[[Array], Array]) -> Array:
    """`V @ diag(f(w)) @ Vᴴ` for `w, V = eigh(x)`: a square root, a logarithm, any smooth `f`.

    Its derivatives are right at repeated and nearly repeated eigenvalues. `f` maps a real number to
    a real or complex one, and what it closes over gets a gradient too.

    Examples:
        >>> root = lambda x: jaxops.linalg.hermitian_function(x, jnp.sqrt)
        >>> jax.grad(lambda x: root(x)[1, 0])(4 * jnp.eye(2)).tolist()
        [[0.0, 0.0], [0.25, 0.0]]
    """
    op = "hermitian_function"
    x = as_array(op, "x", as_operand(op, "x", x))
    if not callable(f):
        raise TypeError(f"{op}: f must be a function, such as jnp.sqrt; got {type(f).__name__}")
    real = jnp.finfo(widened_dtype(_dtypes.inexact_dtype(x.dtype))).dtype
    with without_explicit_mesh():
        _, value = vary_together(x, jnp.zeros((), real))
        traced, result = jax.make_jaxpr(f, return_shape=True)(value)
    if getattr(result, "shape", None) != ():
        raise ValueError(
            f"{op}: f must map a number to a number, but gave {result}; "
            "to give each matrix its own parameters, use jax.vmap"
        )
    return _hermitian_function(traced.jaxpr, result.dtype.kind == "c", x, *traced.consts)


def _lower(op: str, x: Array, triangle: str) -> Array:
    x = as_matrices(op, x, True, _USE_SVD)
    return x if triangle == "L" else adjoint(x)


@bounded_jit(1)
def _eigh(x: Array, triangle: str) -> Eigh:
    x = _lower("eigh", x, triangle)
    return Eigh(x.real.sum(-1), x) if x.size == 0 else Eigh(*per_matrix(rules.eigh, [1, 2], x))


@bounded_jit(1)
def _eigvalsh(x: Array, triangle: str) -> Array:
    x = _lower("eigvalsh", x, triangle)
    return x.real.sum(-1) if x.size == 0 else per_matrix(rules.eigvalsh, 1, x)


@bounded_jit(0, 1)
def _hermitian_function(jaxpr: Any, is_complex: bool, x: Array, *parameters: Array) -> Array:
    x = _lower("hermitian_function", x, "L")
    x = x.astype(jnp.promote_types(x.dtype, "complex64")) if is_complex else x
    dtype = widened_dtype(x.dtype)

    def f(value: Array, *parameters: Array) -> Array:
        return jnp.asarray(jax.core.eval_jaxpr(jaxpr, parameters, value)[0], dtype)

    def applied(a: Array, *parameters: Array) -> Array:
        each = [jnp.broadcast_to(p, a.shape[:-2] + p.shape) for p in parameters]
        return ignoring_unused(partial(functions.hermitian_function, f))(a, *each)

    return sharded_like(applied, widen(x), *parameters).astype(x.dtype) if x.size else x
