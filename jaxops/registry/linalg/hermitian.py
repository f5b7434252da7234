"""Records of the ops on Hermitian matrices."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxops import linalg
from jaxops.registry.draw import Draw
from jaxops.registry.linalg.common import (
    NOT_SQUARE,
    SQUARE,
    hermitian,
    real_dtype,
    record,
    symmetrized,
    timed_definite,
    workloads,
)
from jaxops.registry.record import Call, ErrorCase


def _samples(draw: Draw) -> Iterator[Call]:
    yield Call(hermitian(draw), UPLO=draw.choice("L", "U"))


def _weighted_projectors(result: Sequence[Any]) -> tuple[Any, Any]:
    """The values, and a sum of the vectors' projectors, which no phase changes."""
    w, v = result
    return w, ((v / w[..., None, :])[..., None, :] * v.conj()[..., None, :, :]).sum(-1)


def _root(w: Any) -> Any:
    return w**0.5


def _by_eigh(library: Any, x: Any, f: Callable[[Any], Any] | None = None) -> Any:
    w, v = library.linalg.eigh(x)
    return (v * (f or library.sqrt)(w)[..., None, :]) @ v.mT.conj()


_ERRORS = (*NOT_SQUARE, ErrorCase(Call(SQUARE, "lower"), ValueError, "UPLO must be"))

OPS = (
    record(
        linalg.eigh,
        _samples,
        np.linalg.eigh,
        large_samples=lambda draw: [Call(hermitian(draw, 16))],
        errors=_ERRORS,
        workloads=workloads(
            "eigh",
            ((20000, 3), (2000, 8), (64, 32), (1, 256)),
            timed_definite,
            finish=lambda pair: (pair[0], pair[1] * pair[1]),  # the vectors' signs are free
            jaxops=symmetrized(linalg.eigh),
        ),
        invariants=_weighted_projectors,
        result_dtype=real_dtype,
    ),
    record(
        linalg.eigvalsh,
        _samples,
        np.linalg.eigvalsh,
        errors=_ERRORS,
        workloads=workloads(
            "eigvalsh",
            ((50000, 2), (20000, 3), (500, 16), (1, 256)),
            timed_definite,
            jaxops=symmetrized(linalg.eigvalsh),
        ),
        result_dtype=real_dtype,
    ),
    record(
        linalg.hermitian_function,
        lambda draw: [Call(hermitian(draw), _root)],
        lambda x, f: _by_eigh(np, x, f),
        errors=(
            ErrorCase(Call(SQUARE[:2], _root), ValueError, "x must be square"),
            ErrorCase(Call(SQUARE, "sqrt"), TypeError, "f must be a function"),
            ErrorCase(Call(SQUARE, jnp.atleast_1d), ValueError, "f must map a number to a number"),
        ),
        workloads=workloads(
            "hermitian_function",
            ((20000, 3), (2000, 8), (1, 256)),
            timed_definite,
            jaxops=symmetrized(lambda x: linalg.hermitian_function(x, jnp.sqrt)),
            peers=_by_eigh,
        ),
    ),
)
