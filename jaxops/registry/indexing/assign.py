"""Records of the ops that write through a subscript."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import jaxops
from jaxops.registry.draw import Draw
from jaxops.registry.record import Call, ErrorCase, Op, Workload

_X = np.ones((2, 3), "float32")


def selected(x: np.ndarray, index: Any) -> tuple[np.ndarray, tuple[Any, ...]]:
    """A view of `x` and an index into it that, in NumPy, pick what `index` does in jaxops."""

    def width(item: Any) -> int:
        if item is None or item is ... or isinstance(item, slice):
            return int(isinstance(item, slice))
        return np.ndim(item) if np.asarray(item).dtype == bool else 1

    items = list(index) if isinstance(index, tuple) else [index]
    dots = next((at for at, item in enumerate(items) if item is ...), len(items))
    items[dots : dots + 1] = [slice(None)] * (x.ndim - sum(map(width, items)))
    integers: list[Any] = []
    rest = []
    for item in items:
        if np.ndim(item) == 0 and np.asarray(item).dtype.kind in "iu":
            integers.append(int(item))
        else:
            integers += [slice(None)] * width(item)
            rest.append(item)
    return x[(*integers, ...)], tuple(rest)


def _set_value(x: Any, index: Any, value: Any) -> Any:
    result = x.copy()
    view, rest = selected(result, index)
    shape = view[rest].shape
    value = np.asarray(value)
    value = value.reshape(value.shape[max(value.ndim - len(shape), 0) :])
    # NumPy's own order among duplicates depends on memory layout, so write one at a time.
    numbers = np.arange(view.size).reshape(view.shape)[rest]
    for number, one in zip(np.ravel(numbers), np.broadcast_to(value, shape).flat, strict=True):
        view[np.unravel_index(number, view.shape)] = one
    return result


def _slice(draw: Draw) -> slice:
    return draw.choice(*np.s_[:, 1:, :-1, ::2, 1:9:2, ::-1, -1:0:-2])


def _filling(draw: Draw, x: np.ndarray, index: Any) -> np.ndarray:
    """A value for `x[index]`, at times one that has to broadcast."""
    view, rest = selected(x, index)
    shape = view[rest].shape
    return draw.values(*draw.choice(shape, shape, shape[1:], (*shape[:-1], 1)))


def _set_samples(draw: Draw) -> Iterator[Call]:
    x = draw.values(*draw.shape(3))
    rows, columns = (draw.indices(size, 3, negative=True) for size in x.shape[::2])
    one, mask = draw.size(-2, 1), draw.mask(*x.shape[: draw.size(1, 2)])
    for index in (
        (_slice(draw), _slice(draw), _slice(draw)),
        draw.choice((one, ..., _slice(draw)), (_slice(draw), None, one), (..., one, None)),
        draw.choice((rows,), (rows, slice(None), columns), (one, slice(1, None), columns)),
        (mask,),
    ):
        yield Call(x, index, _filling(draw, x, index))


def _slice_samples(draw: Draw) -> Iterator[Call]:
    for rank in (2, 3):
        x = draw.values(*draw.shape(rank))
        axes = sorted(draw.rng.permutation(rank)[: rank - 1].tolist())
        bounds = [
            draw.choice((0, 2, 1), (1, 9, 1), (0, 4, 2), (-2, 4, 3), (3, 0, -1)) for _ in axes
        ]
        starts, ends, strides = map(list, zip(*bounds, strict=True))
        shape = x[_slices(rank, axes, starts, ends, strides)].shape
        yield Call(x, draw.values(*shape), axes, starts, ends, strides)


def _slices(rank: int, axes: Any, *bounds: Any) -> tuple[slice, ...]:
    given = {axis % rank: slice(*three) for axis, *three in zip(axes, *bounds, strict=True)}
    return tuple(given.get(axis, slice(None)) for axis in range(rank))


def _put_samples(draw: Draw) -> Iterator[Call]:
    x = draw.values(*draw.shape(3))
    points = (draw.indices(x.shape[0], 2, 1), draw.indices(x.shape[1], 3, negative=True))
    for indices, accumulate in ((points, False), (points, True), ((draw.mask(len(x)),), True)):
        yield Call(x, indices, _filling(draw, x, indices), accumulate)


def _index_put(x: Any, indices: Any, value: Any, accumulate: bool = False) -> Any:
    if not accumulate:
        return _set_value(x, tuple(indices), value)
    result = x.copy()
    np.add.at(result, tuple(indices), np.broadcast_to(value, x[tuple(indices)].shape).copy())
    return result


def assigned_in_a_copy(x: Any, index: Any, value: Any) -> Any:
    """Assignment as PyTorch and Paddle spell it."""
    result = x.clone()
    result[index] = value
    return result


def _slice_workload(title: str, index_of: Any) -> Workload:
    def operands(draw: Draw, *shape: int) -> tuple[np.ndarray, ...]:
        x = draw.values(*shape)
        return x, draw.values(*x[index_of(*shape)].shape)

    return Workload(
        title + " of {}×{}",
        (2048, 1024),
        operands,
        lambda x, v: jaxops.set_value(x, index_of(*x.shape), v),
        lambda x, v: x.at[index_of(*x.shape)].set(v),
        lambda torch, x, v: assigned_in_a_copy(x, index_of(*x.shape), v),
        lambda paddle, x, v: assigned_in_a_copy(x, index_of(*x.shape), v),
    )


def _points(draw: Draw, count: int, side: int) -> tuple[np.ndarray, ...]:
    rows, columns = draw.indices(side, 2, count)
    return draw.values(side, side), rows, columns, draw.values(count)


OPS = (
    Op(
        jaxops.set_value,
        _set_samples,
        _set_value,
        large_samples=lambda draw: [
            Call(draw.values(401, 400), np.s_[1::3, 3::2], draw.values(134, 199)),
            Call(draw.values(6000), (np.arange(6000) % 3 == 0,), draw.values(2000)),
        ],
        errors=(
            ErrorCase(Call(_X, 2, 0.0), IndexError, "index holds 2"),
            ErrorCase(Call(_X, (0, np.array([1, -4])), 0.0), IndexError, "index holds -4"),
            ErrorCase(Call(_X, (0, 0, 0), 0.0), IndexError, "index covers 3 axes"),
            ErrorCase(Call(_X, (..., ...), 0.0), IndexError, "one ellipsis"),
            ErrorCase(Call(_X, _X[0] > 0, 0.0), IndexError, "a mask in index has shape (3,)"),
            ErrorCase(Call(_X, _X > 0, _X[0]), ValueError, "selects 6 positions"),
            ErrorCase(Call(_X, 0.5, 0.0), TypeError, "index has dtype float"),
            ErrorCase(Call(_X, np.s_[::0], 0.0), ValueError, "step 0"),
            ErrorCase(Call(_X, 0, _X), ValueError, "value has shape (2, 3)"),
            ErrorCase(Call(_X, 0, _X[0] * 1j), TypeError, "value is complex"),
        ),
        workloads=(
            _slice_workload(
                "middle quarter", lambda m, n: np.s_[m // 4 : m - m // 4, n // 4 : n - n // 4]
            ),
            _slice_workload("[:, ::2]", lambda m, n: np.s_[:, ::2]),
            _slice_workload("[::2, 1::3]", lambda m, n: np.s_[::2, 1::3]),
        ),
    ),
    Op(
        jaxops.slice_scatter,
        _slice_samples,
        lambda x, value, *bounds: _set_value(x, _slices(x.ndim, *bounds), value),
        errors=(
            ErrorCase(Call(_X, 0.0, [2], [0], [1], [1]), ValueError, "axes 2"),
            ErrorCase(Call(_X, 0.0, [0, 0], [0, 0], [1, 1], [1, 1]), ValueError, "each axis once"),
            ErrorCase(Call(_X, 0.0, [0], [0, 0], [1], [1]), ValueError, "starts must have one"),
            ErrorCase(Call(_X, 0.0, [0], [0], [1], [0]), ValueError, "step 0"),
            ErrorCase(Call(_X, _X, [1], [0], [2], [1]), ValueError, "value has shape (2, 3)"),
            ErrorCase(Call(_X, 0, [1], [0], [2], [1], decrease_axes=[1]), ValueError, "selects 2"),
        ),
        workloads=(
            Workload(
                "every second row of {}×{}",
                (2048, 1024),
                lambda draw, m, n: (draw.values(m, n), draw.values((m + 1) // 2, n)),
                lambda x, v: jaxops.slice_scatter(x, v, [0], [0], [x.shape[0]], [2]),
                lambda x, v: x.at[::2].set(v),
                lambda torch, x, v: torch.slice_scatter(x, v, 0, step=2),
                lambda paddle, x, v: paddle.slice_scatter(x, v, [0], [0], [x.shape[0]], [2]),
            ),
        ),
    ),
    Op(
        jaxops.index_put,
        _put_samples,
        _index_put,
        errors=(
            ErrorCase(Call(_X, (np.array([2]),), 0.0), IndexError, "holds 2"),
            ErrorCase(Call(_X, (_X[0],), 0.0), TypeError, "indices has dtype float32"),
            ErrorCase(Call(_X, (np.zeros(1, "int32"),) * 3, 0.0), IndexError, "covers 3 axes"),
            ErrorCase(Call(_X, ([0, 1], [0, 1, 2]), 0.0), ValueError, "do not broadcast"),
            ErrorCase(Call(_X, ([0, 1], [0, 1]), _X[0]), ValueError, "value has shape (3,)"),
        ),
        workloads=(
            Workload(
                "add {0} points into {1}×{1}",
                (500000, 1024),
                _points,
                lambda x, i, j, v: jaxops.index_put(x, (i, j), v, True),
                lambda x, i, j, v: x.at[i, j].add(v),
                lambda torch, x, i, j, v: torch.index_put(x, (i, j), v, True),
                lambda paddle, x, i, j, v: paddle.index_put(x, (i, j), v, True),
            ),
            Workload(
                "assign {0} distinct points in {1}×{1}",
                (100000, 1024),
                lambda draw, k, n: (
                    draw.values(n, n),
                    *np.divmod(draw.rng.permutation(n * n)[:k].astype("int32"), n),
                    draw.values(min(k, n * n)),
                ),
                lambda x, i, j, v: jaxops.index_put(x, (i, j), v),
                lambda x, i, j, v: x.at[i, j].set(v),
                lambda torch, x, i, j, v: torch.index_put(x, (i, j), v),
                lambda paddle, x, i, j, v: paddle.index_put(x, (i, j), v),
            ),
        ),
        tolerance=4,
    ),
)
