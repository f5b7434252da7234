"""Ways to lay out a batch of matrices for vector instructions, or to cut it up."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from grads._core.kernel import vary_together
from grads._kernels.reference.dispatch import Dispatch
from grads._kernels.reference.linalg import matrices as mx

BatchFunction = Callable[..., Sequence[Array]]

# Batch size times multiplications a matrix, up to which jaxlib keeps a LAPACK call on one thread.
_MOST_WORK = 100_000
# XLA spreads this many independent calls over its threads. Only the LU gains from that.
_SIDE_BY_SIDE = 16


def batch_size(a: Array) -> int:
    return math.prod(a.shape[:-2])


def _flattened(function: BatchFunction, *args: Array) -> list[Array]:
    """Apply `function` with the batch axes of the first argument merged into one."""
    shape, count = args[0].shape[:-2], batch_size(args[0])
    results = function(*(x.reshape(count, *x.shape[len(shape) :]) for x in args))
    return [x.reshape(*shape, *x.shape[1:]) for x in results]


def _in_pieces(function: BatchFunction, most: int, *args: Array) -> Sequence[Array]:
    """Apply `function` to at most `most` entries of the leading axis at a time."""
    count = len(args[0])
    if count <= most:
        return function(*args)
    pieces = -(-count // most)
    size = -(-count // pieces)
    function = jax.jit(function)  # traced once, for its result types and for the loop

    # The last piece overlaps the one before, because a dynamic slice is shifted inward.
    def piece(index: Array | int) -> Sequence[Array]:
        return function(*(lax.dynamic_slice_in_dim(x, index * size, size) for x in args))

    def store(index: Array, results: list[Array]) -> list[Array]:
        pairs = zip(results, piece(index), strict=True)
        return [lax.dynamic_update_slice_in_dim(x, part, index * size, 0) for x, part in pairs]

    empty = [lax.empty((count, *x.shape[1:]), x.dtype) for x in jax.eval_shape(piece, 0)]
    return mx.int32_loop(pieces, store, vary_together(args[0], *empty)[1:])


def batch_last(function: BatchFunction, *args: Array) -> Sequence[Array]:
    """Apply `function` with the batch axes moved last, where vector instructions run along them."""
    rank = args[0].ndim - 2
    front, back = range(rank), range(-rank, 0)
    results = function(*(mx.materialize(jnp.moveaxis(x, front, back)) for x in args))
    return [jnp.moveaxis(x, back, front) for x in results]


def lapack_in_pieces(run: Dispatch, routine: str, function: BatchFunction, *args: Array) -> Any:
    """A batched LAPACK call that cannot deadlock.

    jaxlib 0.10 spreads a large call over the thread pool that it runs on and then waits, so a few
    such calls at once leave no thread to do the work. One matrix, or little work, runs in place.
    """
    if run.target.symbolic:
        return _flattened(lambda *xs: lax.map(lambda one: function(*one), xs), *args)
    m, n = args[-1].shape[-2:]
    cost = 10 * m * n * (m + n) if routine in ("svd", "qr") else m * m * n
    most = max(_MOST_WORK // max(cost, 1), 1)
    if batch_size(args[0]) <= most:
        return function(*args)

    def side_by_side(*args: Array) -> list[Array]:
        starts = range(0, len(args[0]), most)
        results = [function(*(x[start : start + most] for x in args)) for start in starts]
        return [jnp.concatenate(parts) for parts in zip(*results, strict=True)]

    at_once = _SIDE_BY_SIDE if routine == "lu" else 1
    return _flattened(partial(_in_pieces, side_by_side, most * at_once), *args)


def first_argmax(sizes: Array, default: Array | int = 0) -> Array:
    """The position of the largest entry along the first axis, as a float; `default` among NaNs."""
    best = jnp.full_like(sizes[:1], -1)
    choice = jnp.zeros_like(best) + jnp.asarray(default, best.dtype)
    if not mx.is_short(sizes):
        # A negative size rules an entry out, even if `max` skips all the others as NaN.
        is_best = (sizes == sizes.max(0, keepdims=True)) & (sizes >= 0)
        first = jnp.where(is_best, mx.iota_like(sizes), len(sizes)).min(0, keepdims=True)
        return mx.materialize(jnp.where(first < len(sizes), first.astype(best.dtype), choice))
    for index in range(len(sizes)):
        size = lax.slice_in_dim(sizes, index, index + 1)
        choice = lax.select(lax.gt(size, best), lax.full_like(choice, index), choice)
        best = lax.max(size, best)
    # Were it recomputed, rounding could settle a near tie differently for different users.
    return mx.materialize(choice)


def take_rows(x: Array, choice: Array) -> Array:
    """The rows of each matrix that the floats in `choice` name."""
    if not mx.is_short(x):
        return mx.materialize(
            jnp.take_along_axis(x, choice.astype(jnp.int32), 0, "promise_in_bounds")
        )
    chosen, wanted = jnp.broadcast_arrays(x[:1], choice)
    for index in range(1, len(x)):
        row = lax.broadcast_in_dim(
            lax.slice_in_dim(x, index, index + 1), chosen.shape, range(x.ndim)
        )
        chosen = lax.select(lax.eq(wanted, lax.full_like(wanted, index)), row, chosen)
    return mx.materialize(chosen)
