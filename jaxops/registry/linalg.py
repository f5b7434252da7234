"""Records of the linear algebra ops."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxops import _dtypes, linalg
from jaxops.registry.draw import Draw
from jaxops.registry.record import Call, ErrorCase, Op, Workload

_SQUARE = np.eye(3, dtype="float32")
_NOT_MATRICES = (
    ErrorCase(Call("abc"), TypeError, "x must be an array"),
    ErrorCase(Call(_SQUARE[0]), ValueError, "x must be a matrix"),
)
_NOT_SQUARE = (*_NOT_MATRICES, ErrorCase(Call(_SQUARE[:2]), ValueError, "x must be square"))


def _regular(draw: Draw, *shape: int) -> np.ndarray:
    """Well-conditioned matrices whose singular values lie apart, with their rows shuffled."""
    m, n = shape[-2:]
    if draw.dtype == bool:
        x = np.broadcast_to(np.tri(m, n), shape)
    else:
        diagonal = np.eye(m, n) * (1 + np.arange(n))
        is_integer = draw.dtype.kind in "iu"
        noise = draw.mask(*shape) if is_integer else draw.values(*shape).astype("c16") / 8
        x = noise + diagonal * (6 if is_integer else 1)
    shuffled = np.take_along_axis(x, draw.rng.random((*shape[:-1], 1)).argsort(-2), -2)
    return (shuffled if draw.dtype.kind == "c" else shuffled.real).astype(draw.dtype)


def _batch(draw: Draw) -> tuple[int, ...]:
    return draw.shape(draw.size(0, 1))


def _square(draw: Draw) -> np.ndarray:
    n = draw.size(2, 5)
    return _regular(draw, *_batch(draw), n, n)


def _rectangle(draw: Draw) -> np.ndarray:
    return _regular(draw, *_batch(draw), *draw.shape(2))


def _square_samples(draw: Draw) -> Iterator[Call]:
    yield Call(_square(draw))


def _solve_samples(draw: Draw) -> Iterator[Call]:
    x = _square(draw)
    yield Call(x, draw.values(*draw.choice(x.shape[:-1], x.shape[-1:])))
    x, left = _square(draw), draw.choice(True, False)
    sides = (x.shape[-1], draw.size())
    yield Call(x, draw.values(2, *x.shape[:-2], *(sides if left else sides[::-1])), left=left)


def _cond_samples(draw: Draw) -> Iterator[Call]:
    yield Call(_rectangle(draw), draw.choice(None, 2, -2))
    yield Call(_square(draw), draw.choice("fro", "nuc", 1, -1, np.inf, -np.inf))


def _pinv_samples(draw: Draw) -> Iterator[Call]:
    yield Call(_rectangle(draw))
    n = draw.size()
    if draw.dtype.kind not in "biu":
        x = draw.values(*_batch(draw), n, n).astype("c16") / 8
        x = x + x.mT.conj() + np.diag((-1.5) ** np.arange(1, n + 1))
        yield Call((x if draw.dtype.kind == "c" else x.real).astype(draw.dtype), 1e-4, True)


def _svd_samples(draw: Draw) -> Iterator[Call]:
    yield Call(_rectangle(draw), full_matrices=draw.choice(False, False, True))


def _many(m: int, n: int) -> Callable[[Draw], list[Call]]:
    """One call on the fewest matrices for which the vectorised methods are chosen."""
    return lambda draw: [Call(_regular(draw, 16, m, n))]


def _large_solve_samples(draw: Draw) -> Iterator[Call]:
    yield Call(_regular(draw, 16, 3, 3), draw.values(16, 3))
    yield Call(_regular(draw, 2, 2), draw.values(3, 2, 1))  # one matrix shared by a batch


def _large_pinv_samples(draw: Draw) -> Iterator[Call]:
    x = _regular(draw, 16, 3, 2)
    x[0, :, 0] /= 1024  # under the cutoff, so that this matrix needs the SVD whatever the method
    yield Call(x, 0.01)


def _svd_invariants(result: Sequence[Any]) -> tuple[Any, Any]:
    """S, and the product of the leading vectors under other weights, which no phase changes."""
    u, s, vh = result
    k = s.shape[-1]
    weighted = u[..., :k] * (1 + s[..., None, :])
    return s, (weighted[..., None] * vh[..., None, :k, :]).sum(-2)


def _in_floats(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, *args, **kwargs: function(x * 1.0, *args, **kwargs)


def _solve_reference(x: np.ndarray, y: np.ndarray, left: bool = True) -> np.ndarray:
    if y.ndim == 1 or y.shape == x.shape[:-1]:
        return np.linalg.solve(x if left else x.mT, y[..., None] * 1.0)[..., 0]
    return np.linalg.solve(x, y * 1.0) if left else np.linalg.solve(x.mT, y.mT * 1.0).mT


def _pinv_reference(x: np.ndarray, rcond: float | None = None, hermitian: bool = False) -> Any:
    return np.linalg.pinv(x, 1e-12 if rcond is None else rcond, hermitian)


def _timed_matrices(draw: Draw, count: int, m: int, n: int | None = None) -> list[np.ndarray]:
    """Matrices with singular values near 1, so that results and determinants can be compared."""
    shape = (count, m, n or m)
    x = np.eye(*shape[1:]) + draw.rng.standard_normal(shape) / (5 * max(shape[1:]) ** 0.5)
    shuffled = np.take_along_axis(x, draw.rng.random((count, m, 1)).argsort(1), 1)
    return [shuffled.astype(draw.dtype)]


def _timed_systems(draw: Draw, count: int, n: int) -> list[np.ndarray]:
    return [*_timed_matrices(draw, count, n), draw.values(count, n, 1)]


def _workloads(
    name: str,
    sizes: Sequence[tuple[int, ...]],
    operands: Callable[..., list[np.ndarray]] = _timed_matrices,
    finish: Callable[[Any], Any] = lambda result: result,
    **keywords: Any,
) -> tuple[Workload, ...]:
    """Rows for an op that every library has as `linalg.name`."""

    def spelled(library: Any, *xs: Any) -> Any:
        return finish(getattr(library.linalg, name)(*xs, **keywords))

    return tuple(
        Workload(
            "{0} of {1}×{2}" if len(size) == 3 else "{0} of {1}×{1}",
            size,
            operands,
            lambda *xs: finish(getattr(linalg, name)(*xs, **keywords)),
            lambda *xs: spelled(jnp, *xs),
            spelled,
            spelled,
        )
        for size in sizes
    )


def _real_dtype(dtype: np.dtype) -> np.dtype:
    return jnp.finfo(_dtypes.inexact_dtype(dtype)).dtype


def _record(function: Callable[..., Any], samples: Any, reference: Any, **fields: Any) -> Op:
    fields = {"result_dtype": _dtypes.inexact_dtype, "errors": _NOT_SQUARE, **fields}
    return Op(function, samples, _in_floats(reference), tolerance=32, **fields)


_ELIMINATED = ((50000, 3), (5000, 8), (1, 512))
_DECOMPOSED = ((20000, 3), (2000, 8), (1, 256, 128))

OPS = (
    _record(
        linalg.solve,
        _solve_samples,
        _solve_reference,
        large_samples=_large_solve_samples,
        errors=(
            ErrorCase(Call(_SQUARE[:2], _SQUARE[0]), ValueError, "x must be square"),
            ErrorCase(Call(_SQUARE, _SQUARE[:2]), ValueError, "y has shape"),
            ErrorCase(Call([_SQUARE] * 2, [_SQUARE] * 3), ValueError, "do not broadcast"),
        ),
        workloads=_workloads(
            "solve", ((50000, 3), (20000, 4), (5000, 8), (1000, 16), (1, 512)), _timed_systems
        ),
    ),
    _record(
        linalg.inv,
        _square_samples,
        np.linalg.inv,
        large_samples=_many(3, 3),
        workloads=_workloads("inv", _ELIMINATED),
    ),
    _record(
        linalg.det,
        _square_samples,
        np.linalg.det,
        large_samples=_many(5, 5),
        workloads=_workloads("det", _ELIMINATED),
    ),
    _record(
        linalg.slogdet,
        _square_samples,
        lambda x: np.stack(np.linalg.slogdet(x)),
        large_samples=_many(13, 13),
        workloads=_workloads("slogdet", _ELIMINATED, finish=lambda result: result[1]),
    ),
    _record(
        linalg.cond,
        _cond_samples,
        lambda x, p=None: np.linalg.cond(x, p).real,
        large_samples=_many(2, 2),
        errors=(
            *_NOT_MATRICES,
            ErrorCase(Call(_SQUARE, 3), ValueError, "p must be"),
            ErrorCase(Call(_SQUARE[:2], "fro"), ValueError, "x must be square"),
        ),
        workloads=_workloads("cond", ((20000, 3), (1, 256))),
        result_dtype=_real_dtype,
    ),
    _record(
        linalg.pinv,
        _pinv_samples,
        _pinv_reference,
        large_samples=_large_pinv_samples,
        errors=(
            *_NOT_MATRICES,
            ErrorCase(Call(_SQUARE, -1.0), ValueError, "rcond must be"),
            ErrorCase(Call(_SQUARE[:2], hermitian=True), ValueError, "x must be square"),
        ),
        workloads=_workloads("pinv", ((20000, 3), (5000, 6, 3), (1, 256, 128))),
    ),
    _record(
        linalg.svd,
        _svd_samples,
        lambda x, full_matrices=False: np.linalg.svd(x, full_matrices),
        large_samples=_many(3, 2),
        errors=(*_NOT_MATRICES, ErrorCase(Call(_SQUARE, "yes"), TypeError, "full_matrices")),
        # The signs of the vectors differ between libraries; the nearest rotation does not.
        workloads=_workloads(
            "svd", _DECOMPOSED, finish=lambda usv: usv[0] @ usv[2], full_matrices=False
        ),
        invariants=_svd_invariants,
    ),
    _record(
        linalg.svdvals,
        lambda draw: [Call(_rectangle(draw))],
        np.linalg.svdvals,
        large_samples=_many(2, 3),
        errors=_NOT_MATRICES,
        workloads=_workloads("svdvals", _DECOMPOSED),
        result_dtype=_real_dtype,
    ),
)
