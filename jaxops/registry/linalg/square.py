"""Records of solve, inv, det, slogdet and matrix_exp."""

from collections.abc import Iterator

import jax
import numpy as np

from jaxops import linalg
from jaxops.registry.draw import Draw
from jaxops.registry.linalg.common import (
    SQUARE,
    batch_shape,
    many,
    record,
    regular,
    square,
    timed_systems,
    workloads,
)
from jaxops.registry.record import Call, ErrorCase


def _square_samples(draw: Draw) -> Iterator[Call]:
    yield Call(square(draw))


def _solve_samples(draw: Draw) -> Iterator[Call]:
    x = square(draw)
    yield Call(x, draw.values(*draw.choice(x.shape[:-1], x.shape[-1:])))
    x, left = square(draw), draw.choice(True, False)
    sides = (x.shape[-1], draw.size())
    yield Call(x, draw.values(2, *x.shape[:-2], *(sides if left else sides[::-1])), left=left)


def _large_solve_samples(draw: Draw) -> Iterator[Call]:
    yield Call(regular(draw, 16, 3, 3), draw.values(16, 3))
    yield Call(regular(draw, 2, 2), draw.values(3, 2, 1))  # one matrix shared by a batch


def _solve_reference(x: np.ndarray, y: np.ndarray, left: bool = True) -> np.ndarray:
    if y.ndim == 1 or y.shape == x.shape[:-1]:
        return np.linalg.solve(x if left else x.mT, y[..., None] * 1.0)[..., 0]
    return np.linalg.solve(x, y * 1.0) if left else np.linalg.solve(x.mT, y.mT * 1.0).mT


def _exponential_reference(x: np.ndarray) -> np.ndarray:
    """Taylor's series. The samples are small enough for it not to cancel."""
    total = term = np.broadcast_to(np.eye(x.shape[-1]), x.shape)
    for k in range(1, 100):
        term = term @ x / k
        total = total + term
    return total


def _exponential_samples(draw: Draw, *batch: int) -> Iterator[Call]:
    shape = (*(batch or batch_shape(draw)), *[draw.size()] * 2)
    yield Call(
        draw.mask(*shape).astype(draw.dtype) if draw.dtype.kind in "iu" else draw.values(*shape)
    )


OPS = (
    record(
        linalg.solve,
        _solve_samples,
        _solve_reference,
        large_samples=_large_solve_samples,
        errors=(
            ErrorCase(Call(SQUARE[:2], SQUARE[0]), ValueError, "x must be square"),
            ErrorCase(Call(SQUARE, SQUARE[:2]), ValueError, "y has shape"),
            ErrorCase(Call([SQUARE] * 2, [SQUARE] * 3), ValueError, "do not broadcast"),
        ),
        workloads=workloads(
            "solve",
            ((50000, 3), (20000, 4), (5000, 8), (1000, 16), (256, 32), (1, 512)),
            timed_systems,
        ),
    ),
    record(
        linalg.inv,
        _square_samples,
        np.linalg.inv,
        large_samples=many(3, 3),
        workloads=workloads("inv", ((100000, 2), (50000, 3), (5000, 8), (256, 32), (1, 512))),
    ),
    record(
        linalg.det,
        _square_samples,
        np.linalg.det,
        large_samples=many(5, 5),
        workloads=workloads("det", ((50000, 3), (5000, 8), (1000, 16), (1, 512))),
    ),
    record(
        linalg.slogdet,
        _square_samples,
        lambda x: np.stack(np.linalg.slogdet(x)),
        large_samples=many(13, 13),
        workloads=workloads(
            "slogdet", ((50000, 3), (5000, 8), (256, 32), (1, 512)), finish=lambda result: result[1]
        ),
    ),
    record(
        linalg.matrix_exp,
        _exponential_samples,
        _exponential_reference,
        large_samples=lambda draw: _exponential_samples(draw, 16),
        workloads=workloads(
            "matrix_exp",
            ((5000, 4), (500, 16), (1, 256)),
            jnp=lambda _, x: jax.scipy.linalg.expm(x),
        ),
    ),
)
