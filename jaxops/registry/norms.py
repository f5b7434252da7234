"""Records of norm and normalize."""

from collections.abc import Iterator
from typing import Any

import jax.numpy as jnp
import numpy as np

import jaxops
from jaxops import _dtypes, linalg
from jaxops.registry.draw import Draw
from jaxops.registry.linalg.common import SQUARE, real_dtype, rectangle
from jaxops.registry.record import Call, ErrorCase, Op, Workload

_ORDERS = (2, 1, 3, 0.5, np.inf, -np.inf, -1)


def _off_kinks(x: np.ndarray, shift: float) -> np.ndarray:
    """Floats are moved, so that none is near 0 or has the size of another."""
    return x if x.dtype.kind in "biu" else (x + shift).astype(x.dtype)


def _norm_samples(draw: Draw) -> Iterator[Call]:
    axis = draw.choice(None, draw.axis(3), (0, 1, 2))
    yield Call(
        _off_kinks(draw.distinct(*draw.shape(3)), 1 / 32),
        draw.choice(None, *_ORDERS),
        axis,
        draw.choice(False, True),
    )
    p = draw.choice("fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf)
    yield Call(_off_kinks(rectangle(draw), 1 / 2), p, draw.choice((-2, -1), (-1, -2)))


def _norm_reference(
    x: np.ndarray, p: Any = None, axis: Any = None, keepdim: bool = False, dtype: Any = None
) -> Any:
    p, x = 2 if p is None else p, x * 1.0
    is_matrix = p == "nuc" or (np.size(axis) == 2)
    with np.errstate(divide="ignore"):
        if is_matrix:
            return np.linalg.norm(x, p, axis and tuple(axis), keepdim)
        return np.linalg.vector_norm(x, axis=axis, keepdims=keepdim, ord=2 if p == "fro" else p)


def _normalize_samples(draw: Draw) -> Iterator[Call]:
    x = _off_kinks(draw.distinct(*draw.shape(3)), 1 / 32)
    yield Call(x, draw.choice(2, 2, 1, 3, np.inf), draw.axis(3), epsilon=draw.choice(1e-12, 100.0))


def _normalize_reference(x: np.ndarray, p: float = 2, axis: int = 1, epsilon: float = 1e-12) -> Any:
    return x / np.maximum(_norm_reference(x, p, axis, True), epsilon)


def _rows(*spellings: Any) -> tuple[Workload]:
    return (
        Workload(
            "rows of {}×{}", (2048, 1024), lambda draw, *sizes: [draw.values(*sizes)], *spellings
        ),
    )


OPS = (
    Op(
        linalg.norm,
        _norm_samples,
        _norm_reference,
        errors=(
            ErrorCase(Call(SQUARE, "two"), ValueError, "p must be a number"),
            ErrorCase(Call(SQUARE, 3, (0, 1)), ValueError, "a matrix norm needs"),
            ErrorCase(Call(SQUARE[0], "nuc"), ValueError, "needs two axes"),
            ErrorCase(Call(SQUARE, axis=2), ValueError, "axis 2 is out of range"),
            ErrorCase(Call(SQUARE * 1j, dtype="float32"), TypeError, "x is complex"),
        ),
        workloads=_rows(
            lambda x: linalg.norm(x, axis=1),
            lambda x: jnp.linalg.norm(x, axis=1),
            *[lambda library, x: library.linalg.norm(x, dim=1)] * 2,
        ),
        large_samples=lambda draw: [Call(draw.values(4, 8), axis=1)],
        result_dtype=real_dtype,
        tolerance=32,
    ),
    Op(
        jaxops.normalize,
        _normalize_samples,
        _normalize_reference,
        errors=(
            ErrorCase(Call(SQUARE[0]), ValueError, "axis 1 is out of range"),
            ErrorCase(Call(SQUARE, "fro"), ValueError, "p must be a number"),
            ErrorCase(Call(SQUARE, epsilon=-1.0), ValueError, "epsilon must be 0 or more"),
        ),
        workloads=_rows(
            jaxops.normalize,
            lambda x: x / jnp.maximum(jnp.linalg.norm(x, axis=1, keepdims=True), 1e-12),
            *[lambda library, x: library.nn.functional.normalize(x)] * 2,
        ),
        result_dtype=_dtypes.inexact_dtype,
        tolerance=8,
    ),
)
