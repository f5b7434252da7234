"""The record of repeat_interleave."""

from collections.abc import Iterator
from typing import Any

import jax.numpy as jnp
import numpy as np

import jaxops
from jaxops.registry.draw import Draw
from jaxops.registry.record import Call, ErrorCase, Op, Workload

_X = np.ones((2, 3), "float32")


def _repeat_samples(draw: Draw) -> Iterator[Call]:
    x, axis = draw.values(*draw.shape(3)), draw.axis(3)
    yield Call(x, draw.size(1, 4), draw.choice(axis, axis, None))
    yield Call(draw.values(2), 300, 0)  # enough copies to stall a half-precision sum
    counts = draw.indices(4, x.shape[axis])
    counts[-1] += 1
    yield Call(x, counts, axis, output_size=int(counts.sum()))


def _even_repeat(title: str, sizes: tuple[int, ...], times: int) -> Workload:
    return Workload(
        title,
        sizes,
        lambda draw, *shape: (draw.values(*shape),),
        lambda x: jaxops.repeat_interleave(x, times, 1),
        lambda x: jnp.repeat(x, times, 1),
        lambda torch, x: torch.repeat_interleave(x, times, 1),
        lambda paddle, x: paddle.repeat_interleave(x, times, 1),
    )


def _counted_repeat(title: str, sizes: tuple[int, ...]) -> Workload:
    def total(x: Any) -> int:
        return x.shape[0] // 8 * 28 + sum((np.arange(x.shape[0] % 8)).tolist())

    def operands(draw: Draw, *shape: int) -> tuple[np.ndarray, ...]:
        return draw.values(*shape), draw.rng.permutation(shape[0]).astype("int32") % 8

    return Workload(
        title,
        sizes,
        operands,
        lambda x, n: jaxops.repeat_interleave(x, n, 0, output_size=total(x)),
        lambda x, n: jnp.repeat(x, n, 0, total_repeat_length=total(x)),
        lambda torch, x, n: torch.repeat_interleave(x, n, 0, output_size=total(x)),
        lambda paddle, x, n: paddle.repeat_interleave(x, n, 0),
    )


OPS = (
    Op(
        jaxops.repeat_interleave,
        _repeat_samples,
        lambda x, repeats, axis=None, output_size=None: np.repeat(x, repeats, axis),
        large_samples=lambda draw: [
            Call(draw.values(301, 400), 3, 1),
            Call(draw.values(60000), np.arange(60000, dtype="int32") % 6, output_size=150000),
        ],
        errors=(
            ErrorCase(Call(_X, -1), ValueError, "repeats holds -1"),
            ErrorCase(Call(_X, np.array([3, -1]), 0, output_size=2), ValueError, "holds -1"),
            ErrorCase(Call(_X, np.array([1, 2]), 0, output_size=4), ValueError, "add up to 3"),
            ErrorCase(Call(_X, [1, 2], 1), ValueError, "repeats must be one count or 3"),
            ErrorCase(Call(_X, 1.5), TypeError, "repeats has dtype float"),
            ErrorCase(Call(_X, 2, 2), ValueError, "axis 2"),
            ErrorCase(Call(_X, 2**31 - 1), ValueError, "limits"),
        ),
        workloads=(
            _even_repeat("×4, axis 1 of {}×{}×{}×{}", (2, 8, 1024, 128), 4),
            _even_repeat("×2, last axis of {}×{}", (2048, 1024), 2),
            _counted_repeat("counts 0–7, rows of {}×{}", (4096, 256)),
            _counted_repeat("counts 0–7, {} scalars", (262144,)),
        ),
    ),
)
