"""Records of the ops that read or write along one axis."""

import math
from collections.abc import Iterator
from typing import Any

import jax.numpy as jnp
import numpy as np

import jaxops
from jaxops.registry.draw import Draw
from jaxops.registry.record import Call, ErrorCase, Op, Workload

_X = np.ones((2, 3), "float32")
_AT = np.zeros((2, 1), "int32")


def _resized(shape: tuple[int, ...], axis: int, size: int) -> list[int]:
    return [size if a == axis % len(shape) else own for a, own in enumerate(shape)]


def _take_samples(draw: Draw) -> Iterator[Call]:
    shape, axis = draw.shape(3), draw.axis(3)
    picks = _resized(shape, axis, draw.size(1, 5))
    broadcast = _resized(tuple(picks), axis + 1, draw.choice(1, shape[(axis + 1) % 3]))
    yield Call(draw.values(*shape), draw.indices(shape[axis], *broadcast, negative=True), axis)
    yield Call(draw.values(3, 4), draw.indices(4, 2, 3), 1, broadcast=False)
    # So many reads of so few elements that a half-precision sum of their gradients stalls.
    yield Call(draw.values(2), draw.indices(2, 2000), 0)


def _take(arr: Any, indices: Any, axis: int, broadcast: bool = True) -> Any:
    if not broadcast:
        arr = arr[tuple(map(slice, _resized(indices.shape, axis, arr.shape[axis])))]
    return np.take_along_axis(arr, indices, axis)


def _take_workload(title: str, sizes: tuple[int, ...], operands: Any, axis: int) -> Workload:
    def by_torch(torch: Any, x: Any, i: Any) -> Any:
        return torch.gather(x, axis, i.expand(_resized(x.shape, axis, i.shape[axis])))

    return Workload(
        title,
        sizes,
        operands,
        lambda x, i: jaxops.take_along_axis(x, i, axis),
        lambda x, i: jnp.take_along_axis(x, i, axis),
        by_torch,
        lambda paddle, x, i: paddle.take_along_axis(x, i, axis),
        reads_sparsely=True,
    )


def _permutations(draw: Draw, rows: int, length: int) -> np.ndarray:
    return draw.rng.permuted(np.tile(np.arange(length, dtype="int32"), (rows, 1)), axis=1)


def _put_samples(draw: Draw) -> Iterator[Call]:
    extremes = () if draw.dtype.kind == "c" else (draw.choice("amax", "amin"),)
    for reduce in ("assign", draw.choice("add", "mean"), "mul", *extremes):
        shape, axis, broadcast = draw.shape(2), draw.axis(2), draw.choice(True, True, False)
        picks = _resized(shape, axis, draw.size(1, 4))
        corner = picks if broadcast else _resized(tuple(picks), axis + 1, 1)
        indices = draw.indices(shape[axis], *corner, negative=draw.choice(True, False, False))
        data = draw.distinct(math.prod(shape) + math.prod(picks))
        arr, values = np.split(data, [math.prod(shape)])
        options = {"include_self": draw.choice(True, False), "broadcast": broadcast}
        yield Call(arr.reshape(shape), indices, values.reshape(picks), axis, reduce, **options)


def _put(
    arr: Any,
    indices: Any,
    values: Any,
    axis: int,
    reduce: str = "assign",
    include_self: bool = True,
    broadcast: bool = True,
) -> Any:
    if broadcast:
        indices = np.broadcast_to(indices, _resized(arr.shape, axis, indices.shape[axis]))
        values = np.broadcast_to(values, indices.shape)
    terms: dict[tuple[int, ...], list[Any]] = {}
    for at in np.ndindex(indices.shape):
        point = tuple(_resized(at, axis, indices[at] % arr.shape[axis]))
        terms.setdefault(point, [arr[point]] if include_self else []).append(values[at])
    result = arr.copy()
    for point, listed in terms.items():
        if reduce == "mean" and arr.dtype.kind in "biu":
            result[point] = sum(map(int, listed)) // len(listed)
            continue
        names = {"add": "sum", "mul": "prod", "multiply": "prod"}
        reduced = (
            listed[-1] if reduce == "assign" else getattr(np, names.get(reduce, reduce))(listed)
        )
        result[point] = np.asarray(reduced).astype(arr.dtype)
    return result


def _jnp_add_along_rows(x: Any, i: Any, v: Any) -> Any:
    return x.at[jnp.arange(x.shape[0])[:, None], i].add(v)


def _few_per_row(draw: Draw, rows: int, length: int, count: int) -> tuple[np.ndarray, ...]:
    return draw.values(rows, length), draw.indices(length, rows, count), draw.values(rows, count)


def _select_samples(draw: Draw) -> Iterator[Call]:
    for rank in (draw.size(1, 2), 3):
        shape, axis = draw.shape(rank), draw.axis(rank)
        index = draw.indices(shape[axis], draw.size(1, 5), negative=True)
        yield Call(draw.values(*shape), index, axis)


def _add_samples(draw: Draw) -> Iterator[Call]:
    for call, options in zip(_select_samples(draw), ({}, {"alpha": 2}), strict=True):
        x, index, axis = call.args
        yield Call(x, index, axis, draw.values(*_resized(x.shape, axis, index.size)), **options)


def _index_add(x: Any, index: Any, axis: int, value: Any, alpha: int = 1) -> Any:
    result = x.copy()
    scaled = np.asarray(alpha, x.dtype) * value
    np.add.at(np.moveaxis(result, axis, 0), index, np.moveaxis(scaled, axis, 0))
    return result


OPS = (
    Op(
        jaxops.take_along_axis,
        _take_samples,
        _take,
        large_samples=lambda draw: [
            Call(draw.values(301, 400), draw.indices(400, 301, 333, negative=True), 1),
            Call(draw.values(301, 400), draw.indices(301, 333, 400), 0),
        ],
        errors=(
            ErrorCase(Call(_X, _AT + 3, 1), IndexError, "indices holds 3"),
            ErrorCase(Call(_X, _AT - 4, 1), IndexError, "indices holds -4"),
            ErrorCase(Call(_X[:, :0], _AT, 1), IndexError, "size 0"),
            ErrorCase(Call(_X, _X, 1), TypeError, "indices has dtype float32"),
            ErrorCase(Call(_X, _AT, 2), ValueError, "axis 2"),
            ErrorCase(Call(_X, _AT[0], 1), ValueError, "ranks must be equal"),
            ErrorCase(Call(_X, _AT.T, 0), ValueError, "do not broadcast"),
        ),
        workloads=(
            _take_workload(
                "permute each row of {}×{}",
                (2048, 1024),
                lambda draw, rows, n: (draw.values(rows, n), _permutations(draw, rows, n)),
                1,
            ),
            _take_workload(
                "one label per row of {}×{}",
                (1024, 32000),
                lambda draw, rows, n: (draw.values(rows, n), draw.indices(n, rows, 1)),
                1,
            ),
            _take_workload(
                "{2} per row of {0}×{1}", (32768, 64, 8), lambda *a: _few_per_row(*a)[:2], 1
            ),
            _take_workload(
                "index ({0}, {3}, 1) into {0}×{1}×{2}",
                (32, 512, 256, 128),
                lambda draw, b, n, d, k: (draw.values(b, n, d), draw.indices(n, b, k, 1)),
                1,
            ),
            _take_workload(
                "axis 0 of {}×{}",
                (2048, 1024),
                lambda draw, n, d: (draw.values(n, d), draw.indices(n, n, d)),
                0,
            ),
        ),
    ),
    Op(
        jaxops.put_along_axis,
        _put_samples,
        _put,
        large_samples=lambda draw: [
            Call(draw.values(401, 400), draw.indices(400, 401, 9), draw.values(401, 9), 1, how)
            for how in ("assign", "mul")
        ],
        errors=(
            ErrorCase(Call(_X, _AT + 3, 1.0, 1), IndexError, "indices holds 3"),
            ErrorCase(Call(_X, _X, 1.0, 1), TypeError, "indices has dtype float32"),
            ErrorCase(Call(_X, _AT, 1.0, -3), ValueError, "axis -3"),
            ErrorCase(Call(_X[:1], _AT, 1.0, 1), ValueError, "do not broadcast"),
            ErrorCase(Call(_X, _AT, _X, 1), ValueError, "values has shape (2, 3)"),
            ErrorCase(Call(_X, _AT, 1j, 1), TypeError, "values is complex"),
            ErrorCase(Call(_X, _AT, 1.0, 1, "sum"), ValueError, "reduce must be one of"),
            ErrorCase(Call(_X * 1j, _AT, 1.0, 1, "amax"), TypeError, "arr has dtype complex64"),
        ),
        workloads=(
            Workload(
                "assign {2} per row of {0}×{1}",
                (32768, 64, 8),
                lambda draw, rows, n, k: (
                    draw.values(rows, n),
                    _permutations(draw, rows, n)[:, :k].copy(),
                    draw.values(rows, k),
                ),
                lambda x, i, v: jaxops.put_along_axis(x, i, v, 1),
                lambda x, i, v: jnp.put_along_axis(x, i, v, 1, inplace=False),
                lambda torch, x, i, v: torch.scatter(x, 1, i, v),
                lambda paddle, x, i, v: paddle.put_along_axis(x, i, v, 1),
            ),
            Workload(
                "add {2} per row into {0}×{1}",
                (2048, 1024, 512),
                _few_per_row,
                lambda x, i, v: jaxops.put_along_axis(x, i, v, 1, "add"),
                _jnp_add_along_rows,
                lambda torch, x, i, v: torch.scatter_add(x, 1, i, v),
                lambda paddle, x, i, v: paddle.put_along_axis(x, i, v, 1, "add"),
            ),
        ),
        tolerance=4,
    ),
    Op(
        jaxops.index_select,
        _select_samples,
        lambda x, index, axis=0: np.take(x, index, axis),
        errors=(
            ErrorCase(Call(_X, _AT[0] + 2), IndexError, "index holds 2"),
            ErrorCase(Call(_X, _X[0]), TypeError, "index has dtype float32"),
            ErrorCase(Call(_X, _AT[0], 2), ValueError, "axis 2"),
            ErrorCase(Call(_X, _AT.T), ValueError, "index must be 0-d, 1-d"),
        ),
        workloads=tuple(
            Workload(
                title,
                sizes,
                lambda draw, k, *shape, axis=axis: (
                    draw.values(*shape),
                    draw.indices(shape[axis], k),
                ),
                lambda x, i, axis=axis: jaxops.index_select(x, i, axis),
                lambda x, i, axis=axis: jnp.take(x, i, axis),
                lambda torch, x, i, axis=axis: torch.index_select(x, axis, i),
                lambda paddle, x, i, axis=axis: paddle.index_select(x, i, axis),
                reads_sparsely=True,
            )
            for title, sizes, axis in (
                ("{} rows of {}×{}", (8192, 16000, 256), 0),
                ("{} columns of {}×{}", (512, 2048, 1024), 1),
            )
        ),
    ),
    Op(
        jaxops.index_add,
        _add_samples,
        _index_add,
        large_samples=lambda draw: [
            Call(draw.values(2001, 70), draw.indices(2001, 3000), 0, draw.values(3000, 70))
        ],
        errors=(
            ErrorCase(Call(_X, _AT[0] + 2, 0, _X[:1]), IndexError, "index holds 2"),
            ErrorCase(Call(_X, _X[0], 1, _X), TypeError, "index has dtype float32"),
            ErrorCase(Call(_X, _AT[0], 2, _X), ValueError, "axis 2"),
            ErrorCase(Call(_X, _AT[0], 0, _X), ValueError, "value must have the selected shape"),
            ErrorCase(Call(_AT, _AT, 0, _AT, alpha=0.5), TypeError, "alpha must be an integer"),
        ),
        workloads=(
            Workload(
                "{} rows into {}×{}",
                (100000, 20000, 64),
                lambda draw, k, n, d: (draw.values(n, d), draw.indices(n, k), draw.values(k, d)),
                lambda x, i, v: jaxops.index_add(x, i, 0, v),
                lambda x, i, v: x.at[i].add(v),
                lambda torch, x, i, v: torch.index_add(x, 0, i, v),
                lambda paddle, x, i, v: paddle.index_add(x, i, 0, v),
            ),
        ),
        tolerance=4,
    ),
)
