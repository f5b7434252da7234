"""Records of Paddle's lookups."""

from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxops
from jaxops.registry.draw import Draw
from jaxops.registry.record import Call, ErrorCase, Op, Workload

_X = np.ones((2, 3), "float32")
_AT = np.zeros((2, 1), "int32")


def draw_tuples(draw: Draw, sizes: Sequence[int], count: int) -> np.ndarray:
    """Tuples of positions on axes of `sizes`."""
    return np.stack([draw.indices(size, count) for size in sizes], -1)


def columns(index: Any) -> tuple[Any, ...]:
    """Tuples as a subscript, in any library."""
    return tuple(index[..., axis] for axis in range(index.shape[-1]))


def _gather_samples(draw: Draw) -> Iterator[Call]:
    shape, axis = draw.shape(draw.size(1, 3)), draw.choice(None, 0, -1, -1)
    batch = draw.choice((), (5,), (5,), (3, 1))
    yield Call(draw.values(*shape), draw.indices(shape[axis or 0], *batch, negative=True), axis)
    yield Call(draw.values(3, 4), draw.axis(2), draw.indices(3, 2, 3))


def _gather(x: Any, index: Any, axis: Any = None) -> Any:
    if isinstance(index, int):
        dim, index = index % x.ndim, axis
        return x[tuple(index if a == dim else i for a, i in enumerate(np.indices(index.shape)))]
    return np.take(x, index.reshape(index.shape[:1]), axis or 0)


def _gather_nd_samples(draw: Draw) -> Iterator[Call]:
    for depth, rank in ((draw.size(2, 3), 1), (1, draw.size(0, 2))):
        shape = draw.shape(3)
        index = draw.indices(min(shape[:depth]), *draw.shape(rank), depth, negative=True)
        yield Call(draw.values(*shape), index)


def _index_sample_samples(draw: Draw) -> Iterator[Call]:
    for count in (draw.size(2, 6), 1):
        rows, length = draw.shape(2)
        yield Call(draw.values(rows, length), draw.indices(length, rows, count))


def _embedding_samples(draw: Draw) -> Iterator[Call]:
    count = draw.size(3, 5)
    ids, padding = draw.indices(count, *draw.shape(2)), draw.choice(None, 0, -1)
    yield Call(ids, draw.values(count, draw.size()), padding, sparse=False)
    # Only if no id repeats is the gradient that is scaled by frequency a derivative.
    ids, options = draw.rng.permutation(count).astype("int32"), {}
    if jnp.issubdtype(draw.dtype, jnp.inexact):
        options = {"max_norm": 0.7, "norm_type": draw.choice(2.0, 3.0)}
    yield Call(ids, draw.distinct(count, 3), scale_grad_by_freq=True, **options)


def _embedding(
    x: Any,
    weight: Any,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    sparse: bool = False,
    scale_grad_by_freq: bool = False,
) -> Any:
    table = weight.copy()
    if padding_idx is not None:
        table[padding_idx] = 0
    if max_norm:
        norms = np.linalg.norm(table, norm_type, axis=1, keepdims=True)
        table = np.where(norms > max_norm, table * (max_norm / (norms + 1e-7)), table)
    return table[x]


def _tokens(draw: Draw, batch: int, length: int, count: int, width: int) -> Any:
    """Sentences of words with Zipf's frequencies, padded with id 0, and a table."""
    ids = (count ** draw.rng.random((batch, length))).astype("int32")
    ends = draw.rng.integers(length // 2, length + 1, (batch, 1))
    table = draw.values(count, width)
    table[0] = 0  # PyTorch reads the padding row, which its layer keeps at zero
    return np.where(np.arange(length) < ends, ids % count, 0), table


def _one_hot_samples(draw: Draw) -> Iterator[Call]:
    for rank in (2, draw.size(0, 1)):
        count = draw.size(2, 5)
        yield Call(draw.indices(count, *draw.shape(rank)).astype(draw.dtype), count)


def _gather_workload(title: str, sizes: tuple[int, ...]) -> Workload:
    return Workload(
        title,
        sizes,
        lambda draw, k, n, d: (draw.values(n, d), draw.indices(n, k)),
        jaxops.gather,
        lambda x, i: x[i],
        lambda torch, x, i: torch.index_select(x, 0, i),
        lambda paddle, x, i: paddle.gather(x, i),
        reads_sparsely=True,
    )


def _gather_nd_workload(title: str, sizes: tuple[int, ...], depth: int) -> Workload:
    return Workload(
        title,
        sizes,
        lambda draw, k, *shape: (draw.values(*shape), draw_tuples(draw, shape[:depth], k)),
        jaxops.gather_nd,
        lambda x, i: x[columns(i)],
        lambda torch, x, i: x[i.unbind(-1)],
        lambda paddle, x, i: paddle.gather_nd(x, i),
        reads_sparsely=True,
    )


OPS = (
    Op(
        jaxops.gather,
        _gather_samples,
        _gather,
        errors=(
            ErrorCase(Call(_X, _AT + 2), IndexError, "index holds 2"),
            ErrorCase(Call(_X, 1, _AT + 3), IndexError, "index holds 3"),
            ErrorCase(Call(_X, _X[0]), TypeError, "index has dtype float32"),
            ErrorCase(Call(_X, _AT, 2), ValueError, "axis 2"),
            ErrorCase(Call(_X, _AT.T), ValueError, "index must be 0-d, 1-d"),
            ErrorCase(Call(_X[:1], 1, _AT), ValueError, "index must not be larger"),
            ErrorCase(Call(_X, _AT, dim=1), TypeError, "gather(x, dim, index) for elements"),
        ),
        workloads=(
            _gather_workload("features of {} edges from {}×{}", (60000, 10000, 64)),
            _gather_workload("{} boxes of {}×{}", (100000, 200000, 4)),
        ),
    ),
    Op(
        jaxops.gather_nd,
        _gather_nd_samples,
        lambda x, index: x[columns(index)],
        large_samples=lambda draw: [
            Call(draw.values(300, 70, 9), draw_tuples(draw, (300, 70, 9), 50001))
        ],
        errors=(
            ErrorCase(
                Call(_X, np.array([[1, 3]], "int32")),
                IndexError,
                "3, out of range [-3, 3) for axis 1",
            ),
            ErrorCase(Call(_X, _AT - 3), IndexError, "-3, out of range [-2, 2) for axis 0"),
            ErrorCase(Call(_X, _X), TypeError, "index has dtype float32"),
            ErrorCase(Call(_X[0], _AT.T), ValueError, "tuples of at most 1"),
        ),
        workloads=(
            _gather_nd_workload("{} tokens of {}×{}×{}", (8192, 32, 512, 128), 2),
            _gather_nd_workload("{} pixels of {}×{}×{}", (200000, 16, 256, 256), 3),
        ),
    ),
    Op(
        jaxops.index_sample,
        _index_sample_samples,
        lambda x, index: np.take_along_axis(x, index, 1),
        errors=(
            ErrorCase(Call(_X, _AT + 3), IndexError, "index holds 3"),
            ErrorCase(Call(_X, _X), TypeError, "index has dtype float32"),
            ErrorCase(Call(_X, _AT[:1]), ValueError, "equally many rows"),
            ErrorCase(Call(_X, _AT[:, 0]), ValueError, "must be matrices"),
        ),
        workloads=(
            Workload(
                "{2} candidates per row of {0}×{1}",
                (4096, 1000, 100),
                lambda draw, rows, n, k: (draw.values(rows, n), draw.indices(n, rows, k)),
                jaxops.index_sample,
                lambda x, i: jnp.take_along_axis(x, i, 1),
                lambda torch, x, i: torch.gather(x, 1, i),
                lambda paddle, x, i: paddle.index_sample(x, i),
                reads_sparsely=True,
            ),
        ),
    ),
    Op(
        jaxops.embedding,
        _embedding_samples,
        _embedding,
        errors=(
            ErrorCase(Call(_AT + 2, _X), IndexError, "x holds 2"),
            ErrorCase(Call(_AT + 2, _X, 0), IndexError, "x holds 2"),
            ErrorCase(Call(_X, _AT), TypeError, "x has dtype float32"),
            ErrorCase(Call(_AT, _X[0]), ValueError, "weight must be a matrix"),
            ErrorCase(Call(_AT, _X, -3), ValueError, "padding_idx must lie in [-2, 2)"),
            ErrorCase(Call(_AT, _X, max_norm=-1.0), ValueError, "max_norm must be positive"),
            ErrorCase(Call(_AT, _X, None, 1.0, 0), ValueError, "norm_type must be positive"),
            ErrorCase(Call(_AT, _AT, max_norm=1.0), TypeError, "weight has dtype int32"),
        ),
        workloads=(
            Workload(
                "{}×{} padded tokens of {}×{}",
                (32, 256, 16000, 256),
                _tokens,
                lambda i, w: jaxops.embedding(i, w, 0),
                lambda i, w: jnp.where(i[..., None] == 0, 0, w[i]),
                lambda torch, i, w: torch.nn.functional.embedding(i, w, 0),
                lambda paddle, i, w: paddle.nn.functional.embedding(i, w, 0),
            ),
        ),
        tolerance=4,
    ),
    Op(
        jaxops.one_hot,
        _one_hot_samples,
        lambda x, num_classes: np.eye(num_classes)[x],
        errors=(
            ErrorCase(Call(_AT + 3, 3), IndexError, "x holds 3"),
            ErrorCase(Call(_AT - 1, 3), IndexError, "x holds -1"),
            ErrorCase(Call(_X, 3), TypeError, "x has dtype float32"),
            ErrorCase(Call(_AT, -2), ValueError, "num_classes must not be negative"),
            ErrorCase(Call(_AT, 2**40), ValueError, "limits"),
        ),
        workloads=(
            Workload(
                "{} labels of 80 classes",
                (33600,),
                lambda draw, n: (draw.indices(80, n),),
                lambda i: jaxops.one_hot(i, 80),
                lambda i: jax.nn.one_hot(i, 80, dtype="float32"),
                lambda torch, i: torch.zeros(len(i), 80).scatter_(1, i[:, None], 1.0),
                lambda paddle, i: paddle.nn.functional.one_hot(i, 80),
            ),
        ),
        result_dtype=lambda dtype: "float32",
        differentiable=False,
    ),
)
