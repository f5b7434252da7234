"""Records of Paddle's writes."""

from collections.abc import Iterator
from typing import Any

import jax.numpy as jnp
import numpy as np

import jaxops
from jaxops.registry.draw import Draw
from jaxops.registry.indexing.lookups import columns, draw_tuples
from jaxops.registry.record import Call, ErrorCase, Op, Workload

_X = np.ones((2, 3), "float32")
_AT = np.zeros((2, 1), "int32")
_PAST_AXIS_1 = np.array([[0, 0], [1, 3]], "int32")
_GRID = (64, 64, 32)


def _scatter_samples(draw: Draw) -> Iterator[Call]:
    for overwrite in (False, True):
        length, *row = draw.shape(draw.size(1, 3))
        batch = draw.choice((), (4,), (4,), (3, 1))
        index = draw.indices(length, *batch, negative=True)
        yield Call(draw.values(length, *row), index, draw.values(*batch[:1], *row), overwrite)
    operands = draw.values(3, 4), draw.axis(2), draw.indices(3, 2, 3), draw.values(2, 3)
    yield Call(*operands, reduce=draw.choice(None, "add"))


def _scatter(x: Any, index: Any, updates: Any, overwrite: Any = True, reduce: Any = None) -> Any:
    result = x.copy()
    if isinstance(index, int):
        dim, index, updates, adds = index % x.ndim, updates, overwrite, reduce == "add"
        at = tuple(index if a == dim else i for a, i in enumerate(np.indices(index.shape)))
    else:
        at, adds = (index.reshape(index.shape[:1]),), not overwrite
        result[at] = 0
    if adds:
        np.add.at(result, at, updates)
    else:
        result[at] = updates
    return result


def _nd_add_samples(draw: Draw) -> Iterator[Call]:
    for depth, rank in ((draw.size(2, 3), 1), (1, draw.size(0, 2))):
        shape, batch = draw.shape(3), draw.shape(rank)
        index = draw.indices(min(shape[:depth]), *batch, depth, negative=True)
        yield Call(draw.values(*shape), index, draw.values(*batch, *shape[depth:]))


def _nd_samples(draw: Draw) -> Iterator[Call]:
    for call in _nd_add_samples(draw):
        x, index, updates = call.args
        yield Call(index, updates, list(x.shape))


def _scatter_nd_add(x: Any, index: Any, updates: Any) -> Any:
    result = x.copy()
    for at in np.ndindex(index.shape[:-1]):
        result[(*index[at], ...)] += updates[at]
    return result


def _fill_samples(draw: Draw) -> Iterator[Call]:
    shape, axis = draw.shape(3), draw.axis(3)
    index = draw.indices(shape[axis], draw.size(1, 3), negative=True)
    yield Call(draw.values(*shape), index, axis, draw.values())
    yield Call(draw.values(40, 2), draw.indices(40, 2), 0, 1)  # too few for a mask


def _index_fill(x: Any, index: Any, axis: int, value: Any) -> Any:
    result = x.copy()
    np.moveaxis(result, axis, 0)[index] = value
    return result


def _distinct_rows(draw: Draw, count: int, spare: int, width: int) -> tuple[np.ndarray, ...]:
    rows = draw.rng.permutation(count + spare)[:count].astype("int32")
    return draw.values(count + spare, width), rows, draw.values(count, width)


OPS = (
    Op(
        jaxops.scatter,
        _scatter_samples,
        _scatter,
        errors=(
            ErrorCase(Call(_X, _AT + 2, _X), IndexError, "index holds 2"),
            ErrorCase(Call(_X, _AT + 2, _X, False), IndexError, "index holds 2"),
            ErrorCase(Call(_X, 1, _AT + 3, 1.0), IndexError, "index holds 3"),
            ErrorCase(Call(_X, _X[0], _X), TypeError, "index has dtype float32"),
            ErrorCase(Call(_X, _AT[0], _X), ValueError, "selected shape (1, 3)"),
            ErrorCase(Call(_X, 1, _AT, _X[:1]), ValueError, "src must be one number or"),
            ErrorCase(Call(_X[0, 0], _AT, _X), ValueError, "x must have rows"),
        ),
        workloads=(
            Workload(
                "replace {} rows and keep {}, of width {}",
                (8192, 12000, 128),
                _distinct_rows,
                jaxops.scatter,
                lambda x, i, v: x.at[i].set(v, unique_indices=True),
                lambda torch, x, i, v: torch.index_copy(x, 0, i, v),
                lambda paddle, x, i, v: paddle.scatter(x, i, v),
            ),
            Workload(
                "sum {} rows into {}×{}",
                (50000, 20000, 64),
                lambda draw, k, n, d: (draw.values(n, d), draw.indices(n, k), draw.values(k, d)),
                lambda x, i, v: jaxops.scatter(x, i, v, overwrite=False),
                lambda x, i, v: x.at[i].set(0).at[i].add(v),
                lambda torch, x, i, v: torch.index_fill(x, 0, i, 0).index_add_(0, i, v),
                lambda paddle, x, i, v: paddle.scatter(x, i, v, overwrite=False),
            ),
        ),
        tolerance=4,
    ),
    Op(
        jaxops.scatter_nd_add,
        _nd_add_samples,
        _scatter_nd_add,
        errors=(
            ErrorCase(Call(_X, _PAST_AXIS_1, _X[:, 0]), IndexError, "[-3, 3) for axis 1"),
            ErrorCase(Call(_X, _X, _X), TypeError, "index has dtype float32"),
            ErrorCase(Call(_X, _AT, _X[0]), ValueError, "selected shape (2, 3)"),
            ErrorCase(Call(_X[0], _AT.T, _X), ValueError, "tuples of at most 1"),
        ),
        workloads=(
            Workload(
                "{} votes into {}×{}",
                (300000, 1024, 1024),
                lambda draw, k, *shape: (
                    draw.values(*shape),
                    draw_tuples(draw, shape, k),
                    draw.values(k),
                ),
                jaxops.scatter_nd_add,
                lambda x, i, v: x.at[columns(i)].add(v),
                lambda torch, x, i, v: torch.index_put(x, i.unbind(-1), v, accumulate=True),
                lambda paddle, x, i, v: paddle.scatter_nd_add(x, i, v),
            ),
        ),
        tolerance=4,
    ),
    Op(
        jaxops.scatter_nd,
        _nd_samples,
        lambda index, updates, shape: _scatter_nd_add(
            np.zeros(shape, updates.dtype), index, updates
        ),
        errors=(
            ErrorCase(Call(_PAST_AXIS_1, _X[:, 0], [2, 3]), IndexError, "[-3, 3) for axis 1"),
            ErrorCase(Call(_AT, _X, [2, 4]), ValueError, "selected shape (2, 4)"),
            ErrorCase(Call(_AT, _X, [-1, 3]), ValueError, "shape must not be negative"),
            ErrorCase(Call(_AT, _X, [2**40, 3]), ValueError, "limits"),
        ),
        workloads=(
            Workload(
                "{} points of {} features into 64×64×32",
                (60000, 16),
                lambda draw, k, d: (draw_tuples(draw, _GRID, k), draw.values(k, d)),
                lambda i, v: jaxops.scatter_nd(i, v, (*_GRID, v.shape[1])),
                lambda i, v: jnp.zeros((*_GRID, v.shape[1]), v.dtype).at[columns(i)].add(v),
                lambda torch, i, v: v.new_zeros(*_GRID, v.shape[1]).index_put_(
                    i.unbind(-1), v, accumulate=True
                ),
                lambda paddle, i, v: paddle.scatter_nd(i, v, [*_GRID, v.shape[1]]),
            ),
        ),
        tolerance=4,
    ),
    Op(
        jaxops.index_fill,
        _fill_samples,
        _index_fill,
        errors=(
            ErrorCase(Call(_X, _AT[0] + 3, 1, 0.0), IndexError, "index holds 3"),
            ErrorCase(Call(_X, _X[0], 1, 0.0), TypeError, "index has dtype float32"),
            ErrorCase(Call(_X, _AT[0], 2, 0.0), ValueError, "axis 2"),
            ErrorCase(Call(_X, _AT[0], 1, _X), ValueError, "value must be one number"),
        ),
        workloads=(
            Workload(
                "{2} columns of {0}×{1}",
                (2048, 1024, 200),
                lambda draw, rows, n, k: (draw.values(rows, n), draw.indices(n, k)),
                lambda x, i: jaxops.index_fill(x, i, 1, 0),
                lambda x, i: x.at[:, i].set(0),
                lambda torch, x, i: torch.index_fill(x, 1, i, 0),
                lambda paddle, x, i: paddle.index_fill(x, i, 1, 0),
            ),
        ),
    ),
)
