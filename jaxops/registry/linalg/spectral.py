"""Records of the ops built on singular values."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from jaxops import linalg
from jaxops.registry.draw import Draw
from jaxops.registry.linalg.common import (
    NOT_MATRICES,
    SQUARE,
    batch_shape,
    many,
    real_dtype,
    record,
    rectangle,
    regular,
    square,
    workloads,
)
from jaxops.registry.record import Call, ErrorCase


def _cond_samples(draw: Draw) -> Iterator[Call]:
    yield Call(rectangle(draw), draw.choice(None, 2, -2))
    yield Call(square(draw), draw.choice("fro", "nuc", 1, -1, np.inf, -np.inf))


def _pinv_samples(draw: Draw) -> Iterator[Call]:
    yield Call(rectangle(draw))
    n = draw.size()
    if draw.dtype.kind not in "biu":
        x = draw.values(*batch_shape(draw), n, n).astype("c16") / 8
        x = x + x.mT.conj() + np.diag((-1.5) ** np.arange(1, n + 1))
        yield Call((x if draw.dtype.kind == "c" else x.real).astype(draw.dtype), 1e-4, True)


def _svd_samples(draw: Draw) -> Iterator[Call]:
    yield Call(rectangle(draw), full_matrices=draw.choice(False, False, True))


def _large_pinv_samples(draw: Draw) -> Iterator[Call]:
    x = regular(draw, 16, 3, 2)
    x[0, :, 0] /= 1024  # under the cutoff, so that this matrix needs the SVD whatever the method
    yield Call(x, 0.01)


def _svd_invariants(result: Sequence[Any]) -> tuple[Any, Any]:
    """S, and the product of the leading vectors under other weights, which no phase changes."""
    u, s, vh = result
    k = s.shape[-1]
    weighted = u[..., :k] * (1 + s[..., None, :])
    return s, (weighted[..., None] * vh[..., None, :k, :]).sum(-2)


def _pinv_reference(x: np.ndarray, rcond: float | None = None, hermitian: bool = False) -> Any:
    return np.linalg.pinv(x, 1e-12 if rcond is None else rcond, hermitian)


def _polar_samples(draw: Draw) -> Iterator[Call]:
    yield Call(rectangle(draw))
    if draw.dtype.kind not in "bc":
        yield Call(square(draw), proper=True)


def _polar_reference(x: np.ndarray, proper: bool = False) -> tuple[Any, Any]:
    w, _, vh = np.linalg.svd(x, full_matrices=False)
    if proper:
        w[..., -1] *= np.sign(np.linalg.det(x))[..., None]
    return w @ vh, (w @ vh).mT.conj() @ x


def _polar_by_svd(library: Any, x: Any) -> list[Any]:
    w, _, vh = library.linalg.svd(x, full_matrices=False)
    return [w @ vh]


OPS = (
    record(
        linalg.cond,
        _cond_samples,
        lambda x, p=None: np.linalg.cond(x, p).real,
        large_samples=many(2, 2),
        errors=(
            *NOT_MATRICES,
            ErrorCase(Call(SQUARE, 3), ValueError, "p must be"),
            ErrorCase(Call(SQUARE[:2], "fro"), ValueError, "x must be square"),
        ),
        workloads=workloads("cond", ((20000, 3), (1, 256))),
        result_dtype=real_dtype,
    ),
    record(
        linalg.pinv,
        _pinv_samples,
        _pinv_reference,
        large_samples=_large_pinv_samples,
        errors=(
            *NOT_MATRICES,
            ErrorCase(Call(SQUARE, -1.0), ValueError, "rcond must be"),
            ErrorCase(Call(SQUARE[:2], hermitian=True), ValueError, "x must be square"),
        ),
        workloads=workloads("pinv", ((20000, 3), (5000, 6, 3), (500, 16), (1, 256, 128))),
    ),
    record(
        linalg.svd,
        _svd_samples,
        lambda x, full_matrices=False: np.linalg.svd(x, full_matrices),
        large_samples=many(3, 2),
        errors=(*NOT_MATRICES, ErrorCase(Call(SQUARE, "yes"), TypeError, "full_matrices")),
        # The signs of the vectors differ between libraries; the nearest rotation does not.
        workloads=workloads(
            "svd",
            ((20000, 3), (2000, 8), (64, 32), (1, 256, 128)),
            finish=lambda usv: usv[0] @ usv[2],
            peers=lambda library, x: library.linalg.svd(x, full_matrices=False),
        ),
        invariants=_svd_invariants,
    ),
    record(
        linalg.svdvals,
        lambda draw: [Call(rectangle(draw))],
        np.linalg.svdvals,
        large_samples=many(2, 3),
        errors=NOT_MATRICES,
        workloads=workloads("svdvals", ((20000, 3), (2000, 8), (1, 256, 128))),
        result_dtype=real_dtype,
    ),
    record(
        linalg.polar,
        _polar_samples,
        _polar_reference,
        large_samples=many(3, 3),
        errors=(*NOT_MATRICES, ErrorCase(Call(SQUARE[:2], True), ValueError, "x must be square")),
        workloads=workloads(
            "polar",
            ((20000, 3), (2000, 8), (1, 256, 128)),
            finish=lambda pair: pair[0],
            peers=_polar_by_svd,
        ),
    ),
)
