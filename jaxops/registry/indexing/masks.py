"""Records of the ops that read or write where a mask is true."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxops
from jaxops.registry.draw import Draw
from jaxops.registry.record import Call, ErrorCase, Op, Workload

_X = np.ones((2, 3), "float32")
_ALL = np.ones((2, 3), bool)
_TALL, _WIDE = np.ones((10**6, 1), "int8"), np.ones(10**6, bool)


def some(draw: Draw, count: int, *shape: int) -> np.ndarray:
    """A mask with `count` true entries at random places."""
    return draw.rng.permutation(np.arange(np.prod(shape)) < count).reshape(shape)


def padded(array: np.ndarray, size: int | None, fill_value: Any, axis: int = 0) -> np.ndarray:
    if size is None:
        return array
    rows = np.moveaxis(array, axis, 0)[:size]
    padding = np.full((size - len(rows), *rows.shape[1:]), fill_value, rows.dtype)
    return np.moveaxis(np.concatenate([rows, padding]), 0, axis)


def _masks(draw: Draw, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """A mask of the shape and one that broadcasts to it; neither is all true or all false."""
    smaller = draw.choice(shape[1:], (*shape[:-1], 1), (shape[0], 1, shape[2]))
    full, part = (some(draw, draw.size(1, int(np.prod(s)) - 1), *s) for s in (shape, smaller))
    return full, part


def _fill_samples(draw: Draw) -> Iterator[Call]:
    x = draw.values(*draw.shape(3))
    full, part = _masks(draw, x.shape)
    yield Call(x, part, draw.size(0, 1))
    yield Call(draw.choice(x, x[0]), full, draw.values(*draw.choice((), (), x.shape[-1:])))


def _select_samples(draw: Draw) -> Iterator[Call]:
    x = draw.values(*draw.shape(3))
    full, part = _masks(draw, x.shape)
    yield Call(x, full, size=int(full.sum()) + draw.size(0, 2), fill_value=draw.size(0, 1))
    yield Call(x, part, size=int(np.broadcast_to(part, x.shape).sum()))


def _masked_select(x: Any, mask: Any, size: int | None = None, fill_value: Any = 0) -> Any:
    x, mask = np.broadcast_arrays(x, mask)
    return padded(x[mask], size, fill_value)


def _scatter_samples(draw: Draw) -> Iterator[Call]:
    x = draw.values(*draw.shape(3))
    full, part = _masks(draw, x.shape)
    yield Call(x, full, draw.values(int(full.sum()) + draw.size(0, 2)))
    yield Call(x, part, draw.values(*x.shape))


def _masked_scatter(x: Any, mask: Any, value: Any) -> Any:
    result, mask = (array.copy() for array in np.broadcast_arrays(x, mask))
    result[mask] = np.ravel(value)[: mask.sum()]
    return result


def _sparse(draw: Draw, count: int, *shape: int) -> np.ndarray:
    values = draw.values(*shape)
    values[values == 0] = 1
    values[~some(draw, count, *shape)] = 0
    return values


def _nonzero_samples(draw: Draw) -> Iterator[Call]:
    count = draw.size(1, 3)
    yield Call(_sparse(draw, count, *draw.shape(3)), size=count + draw.size(0, 2), fill_value=-1)
    yield Call(_sparse(draw, 2, *draw.shape(draw.size(1, 2))), as_tuple=True, size=2)


def _nonzero(x: Any, as_tuple: bool = False, size: int | None = None, fill_value: Any = 0) -> Any:
    indices = padded(np.argwhere(x), size, fill_value)
    return tuple(indices.T) if as_tuple else indices


def _causal(draw: Draw, heads: int, length: int) -> tuple[np.ndarray, ...]:
    return draw.values(heads, length, length), ~np.tri(length, dtype=bool)


def _half(draw: Draw, *shape: int) -> tuple[np.ndarray, ...]:
    x = draw.values(*shape)
    return x, some(draw, x.size // 2, *shape)


def _image_tokens(draw: Draw, tokens: int, width: int) -> tuple[np.ndarray, ...]:
    count, start = -(-tokens // 4), draw.size(0, tokens // 2)
    is_image = (np.arange(tokens) - start) % tokens < count
    return draw.values(tokens, width), is_image[:, None], draw.values(count, width)


def _scatter_rows_in_jnp(x: Any, mask: Any, value: Any) -> Any:
    return x.at[jnp.flatnonzero(mask, size=len(value))].set(value, unique_indices=True)


def _scatter_in_jnp(x: Any, mask: Any, value: Any) -> Any:
    return jnp.where(mask, value[jnp.cumsum(mask).reshape(mask.shape) - 1], x)


OPS = (
    Op(
        jaxops.masked_fill,
        _fill_samples,
        lambda x, mask, value: np.where(mask, np.asarray(value, x.dtype), x),
        errors=(
            ErrorCase(Call(_X, _ALL.T, 0), ValueError, "do not broadcast"),
            ErrorCase(Call(_X, _ALL, np.ones(2, "float32")), ValueError, "value has shape (2,)"),
            ErrorCase(Call(_X, _ALL, 1j), TypeError, "value is complex"),
            ErrorCase(Call(_TALL, _WIDE, 0), ValueError, "limits"),
        ),
        workloads=(
            Workload(
                "causal mask, {0}×{1}×{1} scores",
                (16, 384),
                _causal,
                lambda x, mask: jaxops.masked_fill(x, mask, -30.0),
                lambda x, mask: jnp.where(mask, -30.0, x),
                lambda torch, x, mask: x.masked_fill(mask, -30.0),
                lambda paddle, x, mask: paddle.masked_fill(x, mask, -30.0),
            ),
        ),
    ),
    Op(
        jaxops.masked_select,
        _select_samples,
        _masked_select,
        large_samples=lambda draw: [Call(*_half(draw, 301, 400), size=60250)],
        errors=(
            ErrorCase(Call(_X, _ALL, size=5), ValueError, "selects 6 entries, but size is 5"),
            ErrorCase(Call(_X, _ALL.T, size=6), ValueError, "do not broadcast"),
            ErrorCase(Call(_X, _X, size=6), TypeError, "mask has dtype float32"),
            ErrorCase(Call(_X, _ALL, size=-1), ValueError, "size must not be negative"),
            ErrorCase(Call(_X, _ALL, size=2**40), ValueError, "limits"),
        ),
        workloads=(
            Workload(
                "half of {}×{}",
                (2048, 1024),
                _half,
                lambda x, mask: jaxops.masked_select(x, mask, size=x.size // 2),
                lambda x, mask: x.ravel()[jnp.flatnonzero(mask, size=x.size // 2)],
                lambda torch, x, mask: torch.masked_select(x, mask),
                lambda paddle, x, mask: paddle.masked_select(x, mask),
            ),
            Workload(
                "1 in 50 of {}×{} boxes",
                (134400, 4),
                lambda draw, n, width: (draw.values(n, width), some(draw, n // 50 + 1, n, 1)),
                lambda x, mask: jaxops.masked_select(x, mask, size=(len(x) // 50 + 1) * x.shape[1]),
                lambda x, mask: x[jnp.flatnonzero(mask, size=len(x) // 50 + 1)].ravel(),
                lambda torch, x, mask: x[mask[:, 0]].ravel(),
                lambda paddle, x, mask: x[mask[:, 0]].flatten(),
            ),
        ),
    ),
    Op(
        jaxops.masked_scatter,
        _scatter_samples,
        _masked_scatter,
        large_samples=lambda draw: [Call(*_half(draw, 301, 400), draw.values(60250))],
        errors=(
            ErrorCase(Call(_X, _ALL, _X[0]), ValueError, "selects 6 entries, but value has only 3"),
            ErrorCase(Call(_X, _ALL.T, _X), ValueError, "do not broadcast"),
            ErrorCase(Call(_X, _X, _X), TypeError, "mask has dtype float32"),
            ErrorCase(Call(_TALL, _WIDE, _TALL), ValueError, "limits"),
        ),
        workloads=(
            Workload(
                "image tokens, a quarter of {}×{}",
                (2048, 1024),
                _image_tokens,
                jaxops.masked_scatter,
                _scatter_rows_in_jnp,
                lambda torch, x, mask, value: x.index_put((mask[:, 0],), value),
                lambda paddle, x, mask, value: paddle.masked_scatter(x, mask, value),
            ),
            Workload(
                "half of {}×{}",
                (1024, 1024),
                lambda draw, n, m: (*_half(draw, n, m), draw.values(n * m // 2)),
                jaxops.masked_scatter,
                _scatter_in_jnp,
                lambda torch, x, mask, value: x.masked_scatter(mask, value),
                lambda paddle, x, mask, value: paddle.masked_scatter(x, mask, value),
            ),
        ),
    ),
    Op(
        jaxops.nonzero,
        _nonzero_samples,
        _nonzero,
        large_samples=lambda draw: [Call(_sparse(draw, 50000, 301, 400), size=50010)],
        result_dtype=lambda dtype: jax.dtypes.canonicalize_dtype(int),
        differentiable=False,
        errors=(
            ErrorCase(Call(_X, size=5), ValueError, "selects 6 entries, but size is 5"),
            ErrorCase(Call(_X, 2, size=6), TypeError, "as_tuple must be True or False"),
            ErrorCase(Call(_X, size=2**40), ValueError, "limits"),
        ),
        workloads=(
            Workload(
                "a tenth of a {}×{} mask",
                (2048, 1024),
                lambda draw, n, m: (some(draw, n * m // 10, n, m),),
                lambda mask: jaxops.nonzero(mask, size=mask.size // 10),
                lambda mask: jnp.argwhere(mask, size=mask.size // 10),
                lambda torch, mask: torch.nonzero(mask),
                lambda paddle, mask: paddle.nonzero(mask),
            ),
        ),
    ),
)
