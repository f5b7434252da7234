"""The records of the segment ops and bincount."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxops
from jaxops.registry.draw import Draw
from jaxops.registry.record import Call, ErrorCase, Op, Workload

Function = Callable[..., Any]
_X, _IDS = np.ones((3, 2), "float32"), np.array([0, 0, 2], "int32")
_ERRORS = (
    ErrorCase(Call(_X, _IDS, num_segments=2), IndexError, "holds 2, out of range [0, 2)"),
    ErrorCase(Call(_X, _IDS - 1, num_segments=2), IndexError, "segment_ids holds -1"),
    ErrorCase(Call(_X, [0, 1]), ValueError, "one id for each row"),
    ErrorCase(Call(_X, [0.0, 1.0, 2.0]), TypeError, "segment_ids has dtype float"),
    ErrorCase(Call(_X, _IDS, num_segments=-1), ValueError, "num_segments must not be negative"),
    ErrorCase(Call(_X, _IDS, num_segments=2**40), ValueError, "limits"),
)
ROWS_PER_SEGMENT = 10  # on average, in the workloads; about the degree of a node in a graph


def _samples(draw: Draw) -> Iterator[Call]:
    """The ids are sorted and end in the last segment, as Paddle needs."""
    for rest in (draw.shape(draw.size(1, 2)), ()):
        ids = np.sort(draw.indices(4, draw.size(5, 7)))
        yield Call(draw.distinct(len(ids), *rest), ids, num_segments=int(ids[-1]) + 1)


def _large_samples(draw: Draw) -> Iterator[Call]:
    yield Call(draw.values(3000, 21), draw.indices(700, 3000), num_segments=700)


def _reduced(
    reduce: Function, data: np.ndarray, ids: np.ndarray, num_segments: int = 0
) -> np.ndarray:
    result = np.zeros((num_segments or int(ids.max()) + 1, *data.shape[1:]), data.dtype)
    for segment in np.unique(ids):
        result[segment] = reduce(data[ids == segment], axis=0)
    return result


def _mean(rows: np.ndarray, axis: int) -> np.ndarray:
    if rows.dtype.kind not in "iu":
        return rows.mean(axis)
    total = rows.astype(object).sum(axis)
    return np.sign(total) * (abs(total) // len(rows))


def _softmax(data: np.ndarray, ids: np.ndarray, num_segments: int = 0) -> np.ndarray:
    powers = np.exp(data - _reduced(np.max, data, ids, num_segments)[ids])
    return powers / _reduced(np.sum, powers, ids, num_segments)[ids]


def _jnp(kind: str, x: Any, ids: Any, n: int, is_sorted: bool) -> Any:
    def reduce(kind: str, rows: Any) -> Any:
        return getattr(jax.ops, f"segment_{kind}")(rows, ids, n, indices_are_sorted=is_sorted)

    if kind == "mean":
        return reduce("sum", x) / jnp.maximum(reduce("sum", jnp.ones_like(x[:, :1])), 1)
    if kind == "softmax":
        powers = jnp.exp(x - reduce("max", jax.lax.stop_gradient(x))[ids])
        return powers / reduce("sum", powers)[ids]
    return reduce(kind, x)


def _torch(kind: str, torch: Any, x: Any, ids: Any, n: int) -> Any:
    """As in PyTorch Geometric."""
    zeros, index = x.new_zeros(n, x.shape[1]), ids[:, None].expand_as(x)
    if kind == "sum":
        return zeros.scatter_add_(0, index, x)
    if kind == "mean":
        counts = x.new_zeros(n).scatter_add_(0, ids, x.new_ones(len(ids)))
        return zeros.scatter_add_(0, index, x) / counts.clamp(min=1)[:, None]
    if kind == "softmax":
        powers = (x - _torch("max", torch, x.detach(), ids, n).index_select(0, ids)).exp()
        return powers / zeros.scatter_add_(0, index, powers).index_select(0, ids)
    return zeros.scatter_reduce_(0, index, x, f"a{kind}", include_self=False)


def _paddle(kind: str, paddle: Any, x: Any, ids: Any, n: int, is_sorted: bool) -> Any:
    def reduce(kind: str, rows: Any) -> Any:
        if is_sorted:
            return getattr(paddle.geometric, f"segment_{kind}")(rows, ids)
        return paddle.geometric.send_u_recv(rows, paddle.arange(len(ids)), ids, kind, n)

    if kind == "softmax":
        powers = (x - paddle.gather(reduce("max", x.detach()), ids)).exp()
        return powers / paddle.gather(reduce("sum", powers), ids)
    return reduce(kind, x)


def _workload(kind: str, is_sorted: bool, sizes: tuple[int, int]) -> Workload:
    def segments(x: Any) -> int:
        return max(x.shape[0] // ROWS_PER_SEGMENT, 1)

    def operands(draw: Draw, *shape: int) -> tuple[np.ndarray, ...]:
        x = draw.values(*shape)
        ids = draw.indices(segments(x), len(x))
        ids[: segments(x)] = range(segments(x))  # the peers disagree on empty segments
        return x, np.sort(ids) if is_sorted else draw.rng.permutation(ids)

    return Workload(
        f"{'sorted' if is_sorted else 'unsorted'} ids, rows of {{}}×{{}}",
        sizes,
        operands,
        lambda x, i: getattr(jaxops, f"segment_{kind}")(x, i, num_segments=segments(x)),
        lambda x, i: _jnp(kind, x, i, segments(x), is_sorted),
        lambda torch, x, i: _torch(kind, torch, x, i, segments(x)),
        lambda paddle, x, i: _paddle(kind, paddle, x, i, segments(x), is_sorted),
    )


def _record(kind: str, reference: Function, tolerance: float, *sizes: tuple[int, int]) -> Op:
    """`sizes` are those of the workloads with sorted and with unsorted ids."""
    workloads = _workload(kind, True, sizes[0]), _workload(kind, False, sizes[1])
    function = getattr(jaxops, f"segment_{kind}")
    return Op(
        function, _samples, reference, _ERRORS, workloads, _large_samples, tolerance=tolerance
    )


def _bincount_samples(draw: Draw) -> Iterator[Call]:
    x = draw.indices(5, draw.size(5, 9))
    least = draw.size(0, 7)
    size = max(int(x.max()) + 1, least)
    if draw.dtype.kind in "iu":
        yield Call(x.astype(draw.dtype), minlength=least, size=size)
    else:
        yield Call(x, draw.values(len(x)), least, size=size)


def _bincount(x: np.ndarray, weights: Any = None, minlength: int = 0, size: int = 0) -> np.ndarray:
    terms = np.ones(x.shape, int) if weights is None else weights * 1
    return _reduced(np.sum, terms, x, size or max(int(x.max()) + 1, minlength))


def _histogram(title: str, bins: int, is_weighted: bool) -> Workload:
    return Workload(
        title,
        (1000000,),
        lambda draw, n: (draw.indices(bins, n), draw.values(n))[: 1 + is_weighted],
        partial(jaxops.bincount, size=bins),
        partial(jnp.bincount, length=bins),
        lambda torch, x, w=None: (
            torch.bincount(x, minlength=bins)
            if w is None
            else w.new_zeros(bins).scatter_add_(0, x, w)  # its bincount has no gradient
        ),
        lambda paddle, x, w=None: (
            paddle.bincount(x, minlength=bins)
            if w is None
            else paddle.index_add(paddle.zeros([bins], w.dtype), x, 0, w)
        ),
    )


OPS = (
    _record("sum", partial(_reduced, np.sum), 2, (100000, 64), (100000, 32)),
    _record("mean", partial(_reduced, _mean), 2, (50000, 128), (100000, 32)),
    _record("max", partial(_reduced, np.max), 0, (50000, 64), (100000, 32)),
    _record("min", partial(_reduced, np.min), 0, (100000, 32), (300000, 3)),
    _record("softmax", _softmax, 4, (200000, 8), (200000, 8)),
    Op(
        jaxops.bincount,
        _bincount_samples,
        _bincount,
        errors=(
            ErrorCase(Call(_IDS - 1, size=3), IndexError, "x holds -1"),
            ErrorCase(Call(_IDS, size=2), IndexError, "x holds 2, out of range [0, 2)"),
            ErrorCase(Call([0.5]), TypeError, "x has dtype float"),
            ErrorCase(Call([[0]]), ValueError, "x must be 1-d"),
            ErrorCase(Call([0, 1], [1.0]), ValueError, "weights must have the shape of x"),
            ErrorCase(Call([0], minlength=-1), ValueError, "minlength must not be negative"),
            ErrorCase(Call([0], minlength=3, size=2), ValueError, "minlength is 3, but size is 2"),
            ErrorCase(Call([0], minlength=2**40), ValueError, "limits"),
        ),
        workloads=(
            _histogram("{} tokens, 32000 bins", 32000, False),
            _histogram("{} weights, 256 bins", 256, True),
        ),
        result_dtype=lambda dtype: jax.dtypes.canonicalize_dtype(
            int if dtype.kind in "biu" else dtype
        ),
        tolerance=2,
    ),
)
