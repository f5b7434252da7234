"""The records of sorting, selection and search."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxops
from jaxops._dtypes import inexact_dtype
from jaxops.registry.draw import Draw
from jaxops.registry.record import Call, ErrorCase, Op, Workload

Samples = Callable[[Draw], Iterator[Call]]
_X = np.ones((2, 3), "float32")
_BAD_AXIS = ErrorCase(Call(_X, axis=2), ValueError, "axis 2 is out of range")
_DECILES = (0.1, 0.5, 0.9)


def _argsort(x: np.ndarray, axis: int = -1, descending: bool = False, stable: bool = True) -> Any:
    if not descending:
        return np.argsort(x, axis, stable=True)
    return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, stable=True), axis)


def _at_ranks(x: np.ndarray, ranks: Any, axis: int, descending: bool = False) -> Any:
    indices = np.take(_argsort(x, axis, descending), ranks, axis)
    return np.take_along_axis(x, indices, axis), indices


def _sort(x: np.ndarray, axis: int = -1, descending: bool = False, stable: bool = True) -> Any:
    return _at_ranks(x, range(x.shape[axis]), axis, descending)[0]


def _topk(
    x: np.ndarray, k: int, axis: Any = None, largest: bool = True, sorted: bool = True
) -> Any:
    return _at_ranks(x, range(k), -1 if axis is None else axis, largest)


def _kthvalue(x: np.ndarray, k: int, axis: Any = None, keepdim: bool = False) -> Any:
    axis = -1 if axis is None else axis
    return tuple(y if keepdim else y.squeeze(axis) for y in _at_ranks(x, [k - 1], axis))


def _median(x: np.ndarray, axis: Any = None, keepdim: bool = False, mode: str = "avg") -> Any:
    if mode == "min" and axis is not None:
        return _kthvalue(x, (x.shape[axis] + 1) // 2, axis, keepdim)
    return _quantile(x, 0.5, axis, keepdim, "linear" if mode == "avg" else "lower")


def _quantile(
    x: np.ndarray, q: Any, axis: Any = None, keepdim: bool = False, interpolation: Any = "linear"
) -> Any:
    axis, q = axis if axis is None else tuple(np.ravel(axis)), np.squeeze(q)
    return np.quantile(x.astype(float), q, axis, method=interpolation, keepdims=keepdim)


def _searchsorted(
    sorted_sequence: np.ndarray,
    values: np.ndarray,
    out_int32: bool = False,
    right: bool = False,
    side: Any = None,
    sorter: Any = None,
) -> Any:
    rows = sorted_sequence if sorter is None else np.take_along_axis(sorted_sequence, sorter, -1)
    before = np.less_equal if right or side == "right" else np.less
    return before(rows if rows.ndim == 1 else rows[..., None, :], values[..., None]).sum(-1)


def _rows(draw: Draw) -> tuple[np.ndarray, int]:
    rank = draw.size(1, 3)
    return draw.distinct(*draw.shape(rank)), draw.axis(rank)


def _sort_samples(draw: Draw) -> Iterator[Call]:
    yield Call(*_rows(draw), draw.choice(False, True), stable=True)


def _topk_samples(draw: Draw) -> Iterator[Call]:
    x, axis = _rows(draw)
    axis = draw.choice(axis, axis, None)
    k = draw.size(1, x.shape[-1 if axis is None else axis])
    yield Call(x, k, axis, draw.choice(True, False))


def _median_samples(draw: Draw) -> Iterator[Call]:
    x, axis = _rows(draw)
    mode = draw.choice("avg", "min") if inexact_dtype(x.dtype) == x.dtype else "avg"
    yield Call(x, draw.choice(axis, axis, None), draw.choice(False, True), mode)


def _quantile_samples(draw: Draw) -> Iterator[Call]:
    x, axis = _rows(draw)
    axis = draw.choice(axis, None, [0, -1] if x.ndim > 1 else [0])
    picks = ("lower", "higher", "nearest") if inexact_dtype(x.dtype) == x.dtype else ()
    method = draw.choice("linear", "linear", "midpoint", *picks)
    q = draw.choice(0.375, [0.5], [1, 0.125, 0], (0.25, 0.8125))
    yield Call(x, q, axis, draw.choice(False, True), method)


def _search_samples(draw: Draw) -> Iterator[Call]:
    shape = draw.shape(draw.size(1, 3))
    sequence = draw.distinct(*draw.choice((), shape[:-1]), draw.size(1, 6))
    sorter = np.argsort(sequence).astype("int32")
    side = draw.choice({}, {"right": True}, {"side": "left"}, {"side": "right"})
    if draw.choice(True, False):
        side["sorter"] = sorter
    else:
        sequence = np.take_along_axis(sequence, sorter, -1)
    yield Call(sequence, draw.distinct(*shape), **side)


def _large(*calls: tuple[Any, ...]) -> Samples:
    """Each call is a shape and then the other arguments."""
    return lambda draw: (Call(draw.values(*shape), *rest) for shape, *rest in calls)


def _large_searches(draw: Draw) -> Iterator[Call]:
    sequences = draw.values(3, 300)
    order = np.argsort(sequences.astype(float))
    yield Call(np.take_along_axis(sequences, order, -1), draw.values(3, 700))


def _layouts(
    title: str, sizes: tuple[int, ...], *spellings: Callable[..., Any], values: Any = Draw.values
) -> tuple[Workload, ...]:
    """A workload along the last axis and the first, or on one row. Spellings end with the axis."""

    def along(axis: int, layout: str) -> Workload:
        def operands(draw: Draw, *sizes: int) -> list[np.ndarray]:
            return [values(draw, *(sizes if axis else sizes[::-1]))]

        ours, in_jnp, torch, paddle = (
            lambda *args, spelling=spelling: spelling(*args, axis) for spelling in spellings
        )
        return Workload(title + layout, sizes, operands, ours, in_jnp, torch, paddle)

    if len(sizes) == 1:
        return (along(-1, "one row of {}"),)
    return along(-1, "rows of {0}×{1}"), along(0, "columns of {1}×{0}")


def _sorts(name: str, *sizes: int) -> tuple[Workload, ...]:
    def in_torch(torch: Any, x: Any, axis: int) -> Any:
        return torch.sort(x, dim=axis, stable=True)[name == "argsort"]

    return _layouts(
        "",
        sizes,
        getattr(jaxops, name),
        getattr(jnp, name),
        in_torch,
        lambda paddle, x, axis: getattr(paddle, name)(x, axis, stable=True),
    )


def _topks(k: int, *sizes: int) -> tuple[Workload, ...]:
    return _layouts(
        f"{k} in ",
        sizes,
        lambda x, axis: jaxops.topk(x, k, axis).values,
        lambda x, axis: jax.lax.top_k(x, k, axis=axis)[0],
        *[lambda peer, x, axis: peer.topk(x, k, axis)[0]] * 2,
    )


def _kthvalues(*sizes: int) -> tuple[Workload, ...]:
    return _layouts(
        "a third of the way in ",
        sizes,
        lambda x, axis: jaxops.kthvalue(x, x.shape[axis] // 3 + 1, axis).values,
        lambda x, axis: jnp.take(jnp.sort(x, axis), x.shape[axis] // 3, axis),
        *[lambda peer, x, axis: peer.kthvalue(x, x.shape[axis] // 3 + 1, axis)[0]] * 2,
    )


def _medians(*sizes: int) -> tuple[Workload, ...]:
    """The lower median, as PyTorch has no other."""
    return _layouts(
        "",
        sizes,
        lambda x, axis: jaxops.median(x, axis, mode="min").values,
        lambda x, axis: jnp.quantile(x, 0.5, axis, method="lower"),
        lambda torch, x, axis: torch.median(x, axis)[0],
        lambda paddle, x, axis: paddle.median(x, axis, mode="min")[0],
    )


def _quantiles(*sizes: int) -> tuple[Workload, ...]:
    return _layouts(
        "three in ",
        sizes,
        lambda x, axis: jaxops.quantile(x, _DECILES, axis),
        lambda x, axis: jnp.quantile(x, jnp.array(_DECILES), axis),
        lambda torch, x, axis: torch.quantile(x, torch.tensor(_DECILES, dtype=x.dtype), axis),
        lambda paddle, x, axis: paddle.quantile(x, _DECILES, axis),
        # At a tie, jax.numpy gives the gradient to another of the equal entries.
        values=lambda draw, *shape: (draw.distinct(*shape) / 2**16).astype(draw.dtype),
    )


def _search(title: str, sizes: tuple[int, ...], operands: Any, in_jnp: Any) -> Workload:
    def in_peer(peer: Any, sequence: Any, values: Any) -> Any:
        return peer.searchsorted(sequence, values)

    return Workload(title, sizes, operands, jaxops.searchsorted, in_jnp, in_peer, in_peer)


def _ascending(draw: Draw, *shape: int) -> np.ndarray:
    return np.sort(draw.values(*shape).astype("float32")).astype(draw.dtype)


def _index_dtype(_: np.dtype) -> np.dtype:
    return jax.dtypes.canonicalize_dtype(int)


_LARGE_SORTS = _large(((5, 700),), ((20000, 1), 0, True))

OPS = (
    Op(
        jaxops.sort,
        _sort_samples,
        _sort,
        large_samples=_LARGE_SORTS,
        errors=(_BAD_AXIS, ErrorCase(Call(_X, dim=1), TypeError, "also returns indices")),
        workloads=(*_sorts("sort", 2048, 1024), *_sorts("sort", 1000000)),
    ),
    Op(
        jaxops.argsort,
        _sort_samples,
        _argsort,
        errors=(_BAD_AXIS, ErrorCase(Call(_X, 1, "down"), TypeError, "descending")),
        workloads=_sorts("argsort", 16384, 64),
        result_dtype=_index_dtype,
        differentiable=False,
    ),
    Op(
        jaxops.topk,
        _topk_samples,
        _topk,
        large_samples=_large(((3, 9000), 50), ((64, 20), 2, 0)),
        errors=(
            ErrorCase(Call(_X, 4), ValueError, "k must be from 0 to 3"),
            ErrorCase(Call(_X, -1), ValueError, "k must be from 0 to 3"),
            ErrorCase(Call(_X, 1.5), TypeError, "k must be an integer"),
        ),
        workloads=(*_topks(50, 64, 50000), *_topks(2, 32768, 64)),
    ),
    Op(
        jaxops.kthvalue,
        _topk_samples,
        _kthvalue,
        large_samples=_large(((3, 9000), 3000)),
        errors=(
            ErrorCase(Call(_X, 0), ValueError, "k must be from 1 to 3"),
            ErrorCase(Call(_X, 3, 0), ValueError, "k must be from 1 to 2"),
        ),
        workloads=_kthvalues(2000000),
    ),
    Op(
        jaxops.median,
        _median_samples,
        _median,
        errors=(
            _BAD_AXIS,
            ErrorCase(Call(_X, mode="max"), ValueError, "mode must be one of avg, min"),
            ErrorCase(Call(_X[:0]), ValueError, "is empty"),
        ),
        workloads=_medians(2048, 1023),
        result_dtype=inexact_dtype,
        tolerance=1,
    ),
    Op(
        jaxops.quantile,
        _quantile_samples,
        _quantile,
        large_samples=_large(((4, 1000), _DECILES, 1)),
        errors=(
            ErrorCase(Call(_X, 50), ValueError, "q must be from 0 to 1"),
            ErrorCase(Call(_X, np.array([0.5, np.nan])), ValueError, "q must be from 0 to 1"),
            ErrorCase(Call(_X, [[0.5]]), ValueError, "a number or a vector"),
            ErrorCase(Call(_X, 0.5, interpolation="cubic"), ValueError, "interpolation"),
            ErrorCase(Call(_X[:0], 0.5), ValueError, "is empty"),
        ),
        workloads=_quantiles(512, 2048),
        result_dtype=inexact_dtype,
        tolerance=2,
    ),
    Op(
        jaxops.searchsorted,
        _search_samples,
        _searchsorted,
        large_samples=_large_searches,
        errors=(
            ErrorCase(Call(_X, _X[:1]), ValueError, "differ from values only in the last axis"),
            ErrorCase(Call(_X, _X, side="top"), ValueError, "side must be one of"),
            ErrorCase(Call(_X[0], _X, sorter=np.array([0, 1, 3])), IndexError, "sorter holds 3"),
            ErrorCase(Call(_X[0], _X, sorter=np.array([0, 1])), ValueError, "sorter must have"),
        ),
        workloads=(
            _search(
                "{} values in {}",
                (1000000, 10000),
                lambda draw, count, length: (_ascending(draw, length), draw.values(count)),
                jnp.searchsorted,
            ),
            _search(
                "{} rows of {} values in {}",
                (4096, 128, 64),
                lambda draw, rows, count, n: (_ascending(draw, rows, n), draw.values(rows, count)),
                jax.vmap(jnp.searchsorted),
            ),
        ),
        result_dtype=_index_dtype,
        differentiable=False,
    ),
)
