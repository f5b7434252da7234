"""The record of get_value."""

from collections.abc import Iterator
from typing import Any

import jax.numpy as jnp
import numpy as np

import jaxops
from jaxops.registry.draw import Draw
from jaxops.registry.indexing.assign import selected
from jaxops.registry.indexing.masks import padded, some
from jaxops.registry.record import Call, ErrorCase, Op, Workload

_X = np.ones((2, 3), "float32")


def _samples(draw: Draw) -> Iterator[Call]:
    x = draw.values(*draw.shape(3))
    rows, columns = (draw.indices(size, 3, negative=True) for size in x.shape[::2])
    one, part = draw.size(-2, 1), draw.choice(*np.s_[:, 1:, :-1, ::2])
    yield Call(
        x, draw.choice((rows, part, columns), (one, part, columns), (part, None, ..., columns))
    )
    mask = some(draw, count := draw.size(1, 2), *x.shape[: draw.size(1, 2)])
    yield Call(x, (mask,), size=count + draw.size(0, 1), fill_value=draw.size(0, 1))


def _get_value(x: Any, index: Any, size: int | None = None, fill_value: Any = 0) -> Any:
    """`size` is taken to be for the first axis."""
    view, rest = selected(x, index)
    return padded(view[rest], size, fill_value)


OPS = (
    Op(
        jaxops.get_value,
        _samples,
        _get_value,
        large_samples=lambda draw: [
            Call(draw.values(90001, 2), (some(draw, 50000, 90001), np.ones(1, "int32")), size=50010)
        ],
        errors=(
            ErrorCase(Call(_X, np.array([2])), IndexError, "holds 2, out of range [-2, 2)"),
            ErrorCase(Call(_X, (0, 0, 0)), IndexError, "covers 3 axes"),
            ErrorCase(Call(_X, np.ones(3, bool), size=3), IndexError, "has shape (3,)"),
            ErrorCase(Call(_X, np.ones(2, bool), size=1), ValueError, "selects 2 entries"),
            ErrorCase(Call(_X, 0, size=1), ValueError, "size needs a mask or one slice"),
            ErrorCase(Call(_X, 1.5), TypeError, "index has dtype float"),
            ErrorCase(Call(_X, np.ones(2, bool), size=2**40), ValueError, "limits"),
        ),
        workloads=(
            Workload(
                "x[mask], half the rows of {}×{}",
                (16384, 128),
                lambda draw, n, width: (draw.values(n, width), some(draw, -(-n // 2), n)),
                lambda x, mask: jaxops.get_value(x, mask, size=-(-len(x) // 2)),
                lambda x, mask: x[jnp.flatnonzero(mask, size=-(-len(x) // 2))],
                lambda torch, x, mask: x[mask],
                lambda paddle, x, mask: x[mask],
            ),
            Workload(
                "x[i, j], {0} points of {1}×{1}",
                (262144, 1024),
                lambda draw, count, n: (draw.values(n, n), *draw.indices(n, 2, count)),
                lambda x, i, j: jaxops.get_value(x, (i, j)),
                lambda x, i, j: x[i, j],
                lambda torch, x, i, j: x[i, j],
                lambda paddle, x, i, j: x[i, j],
                reads_sparsely=True,
            ),
        ),
    ),
)
