"""Matrices and benchmark rows that the records share."""

from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxops import _dtypes, linalg
from jaxops.registry.draw import Draw
from jaxops.registry.record import Call, ErrorCase, Op, Workload

SQUARE = np.eye(3, dtype="float32")
NOT_MATRICES = (
    ErrorCase(Call("abc"), TypeError, "x must be an array"),
    ErrorCase(Call(SQUARE[0]), ValueError, "x must be a matrix"),
)
NOT_SQUARE = (*NOT_MATRICES, ErrorCase(Call(SQUARE[:2]), ValueError, "x must be square"))


def dominant(draw: Draw, *shape: int) -> np.ndarray:
    """Well-conditioned matrices with a large diagonal, whose singular values lie apart."""
    m, n = shape[-2:]
    if draw.dtype == bool:
        return np.broadcast_to(np.tri(m, n), shape).astype(bool)
    is_integer = draw.dtype.kind in "iu"
    noise = draw.mask(*shape) if is_integer else draw.values(*shape).astype("c16") / 8
    x = noise + np.eye(m, n) * (1 + np.arange(n)) * (6 if is_integer else 1)
    return (x if draw.dtype.kind == "c" else x.real).astype(draw.dtype)


def regular(draw: Draw, *shape: int) -> np.ndarray:
    """Dominant matrices with their rows shuffled."""
    x = dominant(draw, *shape)
    return np.take_along_axis(x, draw.rng.random((*shape[:-1], 1)).argsort(-2), -2)


def batch_shape(draw: Draw) -> tuple[int, ...]:
    return draw.shape(draw.size(0, 1))


def square(draw: Draw) -> np.ndarray:
    n = draw.size(2, 5)
    return regular(draw, *batch_shape(draw), n, n)


def hermitian(draw: Draw, *batch: int) -> np.ndarray:
    """Matrices that are positive definite by either triangle, with eigenvalues that lie apart."""
    n = draw.size()
    x = dominant(draw, *(batch or batch_shape(draw)), n, n)
    return x[..., :1, :1] if draw.dtype == bool else x


def rectangle(draw: Draw) -> np.ndarray:
    return regular(draw, *batch_shape(draw), *draw.shape(2))


def many(m: int, n: int) -> Callable[[Draw], list[Call]]:
    """One call on the fewest matrices for which the vectorised methods are chosen."""
    return lambda draw: [Call(regular(draw, 16, m, n))]


def _in_floats(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, *args, **kwargs: function(x * 1.0, *args, **kwargs)


def timed_matrices(draw: Draw, count: int, m: int, n: int | None = None) -> list[np.ndarray]:
    """Matrices with singular values near 1, so that results and determinants can be compared."""
    shape = (count, m, n or m)
    x = np.eye(*shape[1:]) + draw.rng.standard_normal(shape) / (5 * max(shape[1:]) ** 0.5)
    shuffled = np.take_along_axis(x, draw.rng.random((count, m, 1)).argsort(1), 1)
    return [shuffled.astype(draw.dtype)]


def timed_systems(draw: Draw, count: int, n: int) -> list[np.ndarray]:
    return [*timed_matrices(draw, count, n), draw.values(count, n, 1)]


def workloads(
    name: str,
    sizes: Sequence[tuple[int, ...]],
    operands: Callable[..., list[np.ndarray]] = timed_matrices,
    finish: Callable[[Any], Any] = lambda result: result,
    **spellings: Callable[..., Any],
) -> tuple[Workload, ...]:
    """Rows for an op. Each library calls `linalg.name`, unless it or `peers` has a spelling."""

    def spelled(key: str) -> Callable[..., Any]:
        usual = spellings.get("peers") if key != "jaxops" else None
        own = spellings.get(key, usual or (lambda library, *xs: getattr(library.linalg, name)(*xs)))
        return lambda library, *xs: finish(own(library, *xs))

    return tuple(
        Workload(
            "{0} of {1}×{2}" if len(size) == 3 else "{0} of {1}×{1}",
            size,
            operands,
            partial(spelled("jaxops"), SimpleNamespace(linalg=linalg)),
            partial(spelled("jnp"), jnp),
            spelled("torch"),
            spelled("paddle"),
        )
        for size in sizes
    )


def symmetrized(function: Callable[..., Any]) -> Callable[..., Any]:
    """A spelling whose gradient is symmetric, as the peers' is, so that they can be compared."""
    return lambda _, x: function((x + x.mT) / 2)


def timed_definite(draw: Draw, count: int, n: int) -> list[np.ndarray]:
    """Positive definite matrices whose eigenvalues lie evenly apart."""
    q = np.linalg.qr(draw.rng.standard_normal((count, n, n))).Q
    return [((q * np.linspace(0.5, 2, n)) @ q.mT).astype(draw.dtype)]


def real_dtype(dtype: np.dtype) -> np.dtype:
    return jnp.finfo(_dtypes.inexact_dtype(dtype)).dtype


def record(function: Callable[..., Any], samples: Any, reference: Any, **fields: Any) -> Op:
    fields = {"result_dtype": _dtypes.inexact_dtype, "errors": NOT_SQUARE, **fields}
    return Op(function, samples, _in_floats(reference), tolerance=32, **fields)
