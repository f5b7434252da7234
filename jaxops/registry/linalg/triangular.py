"""Records of cholesky, qr and the triangular solves."""

from collections.abc import Iterator

import jax
import numpy as np

from jaxops import linalg
from jaxops.registry.draw import Draw
from jaxops.registry.linalg.common import (
    NOT_MATRICES,
    SQUARE,
    batch_shape,
    dominant,
    hermitian,
    many,
    record,
    symmetrized,
    timed_definite,
    workloads,
)
from jaxops.registry.record import Call, ErrorCase


def _either(draw: Draw) -> bool:
    return draw.choice(False, True)


def _system(draw: Draw, *batch: int) -> tuple[np.ndarray, np.ndarray]:
    a = hermitian(draw, *batch)
    return a, draw.values(
        *(batch or draw.choice(a.shape[:-2], (2, *a.shape[:-2]))), a.shape[-1], draw.size()
    )


def _triangular_samples(draw: Draw, *batch: int) -> Iterator[Call]:
    yield Call(*_system(draw, *batch), _either(draw), _either(draw), unitriangular=_either(draw))


def _triangular_reference(
    x: np.ndarray,
    y: np.ndarray,
    upper: bool = True,
    transpose: bool = False,
    unitriangular: bool = False,
) -> np.ndarray:
    t = np.triu(x) if upper else np.tril(x)
    t = np.where(np.eye(x.shape[-1]) * unitriangular, 1, t)
    return np.linalg.solve(t.mT if transpose else t, y * 1.0)


def _cholesky_solve_reference(x: np.ndarray, y: np.ndarray, upper: bool = False) -> np.ndarray:
    lower = np.tril(y.mT.conj() if upper else y) * 1.0
    return np.linalg.solve(lower @ lower.mT.conj(), x)


def _qr_samples(draw: Draw) -> Iterator[Call]:
    for mode in ("reduced", draw.choice("complete", "r")):
        # The signs jump where a diagonal entry is 0.
        yield Call(dominant(draw, *batch_shape(draw), *draw.shape(2)), mode)


def _timed_triangles(draw: Draw, count: int, n: int) -> list[np.ndarray]:
    factor = np.linalg.cholesky(timed_definite(draw, count, n)[0].astype(float))
    return [factor.astype(draw.dtype), draw.values(count, n, 1)]


def _solve_errors(order: int) -> tuple[ErrorCase, ...]:
    return (
        ErrorCase(Call(*(SQUARE[:2], SQUARE)[::order]), ValueError, "must be square"),
        ErrorCase(Call(*(SQUARE, SQUARE[0])[::order]), ValueError, "needs matrices of 3 rows"),
        ErrorCase(Call([SQUARE] * 2, [SQUARE] * 3), ValueError, "do not broadcast"),
    )


OPS = (
    record(
        linalg.cholesky,
        lambda draw: [Call(hermitian(draw), upper=_either(draw))],
        lambda x, upper=False: np.linalg.cholesky(x, upper=upper),
        large_samples=lambda draw: [Call(hermitian(draw, 16))],
        workloads=workloads(
            "cholesky",
            ((20000, 4), (1000, 16), (256, 32), (1, 512)),
            timed_definite,
            jaxops=symmetrized(linalg.cholesky),
        ),
    ),
    record(
        linalg.cholesky_solve,
        lambda draw: [Call(*_system(draw)[::-1], upper=_either(draw))],
        _cholesky_solve_reference,
        errors=_solve_errors(-1),
        workloads=workloads(
            "cholesky_solve",
            ((50000, 3), (1000, 16), (1, 512)),
            _timed_triangles,
            jaxops=lambda _, factor, b: linalg.cholesky_solve(b, factor),
            jnp=lambda _, factor, b: jax.scipy.linalg.cho_solve((factor, True), b),
            # Their gradient fills the triangle that they do not read.
            torch=lambda torch, factor, b: torch.cholesky_solve(b, factor.tril()),
            paddle=lambda paddle, factor, b: paddle.linalg.cholesky_solve(b, factor),
        ),
    ),
    record(
        linalg.triangular_solve,
        _triangular_samples,
        _triangular_reference,
        large_samples=lambda draw: _triangular_samples(draw, 16),
        errors=_solve_errors(1),
        workloads=workloads(
            "triangular_solve",
            ((20000, 4), (256, 32), (1, 512)),
            _timed_triangles,
            jaxops=lambda _, t, b: linalg.triangular_solve(t, b, upper=False),
            jnp=lambda _, t, b: jax.scipy.linalg.solve_triangular(t, b, lower=True),
            torch=lambda torch, t, b: torch.linalg.solve_triangular(t, b, upper=False),
            paddle=lambda paddle, t, b: paddle.linalg.triangular_solve(t, b, upper=False),
        ),
    ),
    record(
        linalg.qr,
        _qr_samples,
        np.linalg.qr,
        large_samples=many(3, 2),
        errors=(*NOT_MATRICES, ErrorCase(Call(SQUARE, "thin"), ValueError, "mode must be")),
        workloads=workloads("qr", ((5000, 6, 3), (1000, 16), (256, 32), (1, 256, 128))),
    ),
)
