"""Records of the ops that lay existing entries out in a new shape."""

from collections.abc import Iterator
from typing import Any

import jax.numpy as jnp
import numpy as np

import jaxops
from jaxops.registry.draw import Draw
from jaxops.registry.record import Call, ErrorCase, Op, Workload

_X = np.ones((2, 3), "float32")


def _expand_samples(draw: Draw) -> Iterator[Call]:
    rows, columns, copies = draw.shape(3)
    yield Call(draw.values(rows, 1), [copies, draw.choice(-1, rows), columns])
    yield Call(draw.values(*draw.choice((), (1,))), [600])


def _expand(x: Any, shape: list[int]) -> Any:
    kept = [x.shape[axis - len(shape)] if size == -1 else size for axis, size in enumerate(shape)]
    return np.broadcast_to(x, kept)


def _diag_samples(draw: Draw) -> Iterator[Call]:
    yield Call(draw.values(draw.size()), draw.size(-2, 2), draw.choice(0, 1))
    yield Call(draw.values(*draw.shape(2)), draw.size(-1, 1))


def _diag(x: Any, offset: int = 0, padding_value: Any = 0) -> Any:
    if x.ndim == 2:
        return np.diag(x, offset)
    on_diagonal = np.diag(np.ones(x.size, bool), offset)
    return np.where(on_diagonal, np.diag(x, offset), np.asarray(padding_value).astype(x.dtype))


OPS = (
    Op(
        jaxops.expand,
        _expand_samples,
        _expand,
        errors=(
            ErrorCase(Call(_X, [3]), ValueError, "at least 2 sizes"),
            ErrorCase(Call(_X, [-1, 2, 3]), ValueError, "each new axis"),
            ErrorCase(Call(_X, [4, 3]), ValueError, "only an axis of size 1"),
            ErrorCase(Call(_X, [2.5, 3]), TypeError, "shape must be an integer"),
            ErrorCase(Call(_X, [10**6, 10**6, 2, 3]), ValueError, "limits"),
        ),
        workloads=(
            Workload(
                "{}×1×{} to 16 heads",
                (1024, 128),
                lambda draw, n, d: (draw.values(n, 1, d),),
                lambda x: jaxops.expand(x, [-1, 16, -1]),
                lambda x: jnp.broadcast_to(x, (x.shape[0], 16, x.shape[2])),
                lambda torch, x: x.expand(-1, 16, -1).contiguous(),
                lambda paddle, x: paddle.expand(x, [-1, 16, -1]).contiguous(),
            ),
        ),
    ),
    Op(
        jaxops.diag,
        _diag_samples,
        _diag,
        errors=(
            ErrorCase(Call(_X[None]), ValueError, "x must have rank 0, 1 or 2"),
            ErrorCase(Call(_X, 0.5), TypeError, "offset must be an integer"),
            ErrorCase(Call(_X[0], 10**7), ValueError, "limits"),
            ErrorCase(Call(np.ones(2, "int8"), 0, 300), OverflowError, "padding_value holds 300"),
        ),
        workloads=(
            Workload(
                "matrix from {} entries",
                (1024,),
                lambda draw, n: (draw.values(n),),
                jaxops.diag,
                jnp.diag,
                lambda torch, x: torch.diag(x),
                lambda paddle, x: paddle.diag(x),
            ),
        ),
    ),
)
