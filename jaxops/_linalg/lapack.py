"""Calls to the platform's linear algebra library that cannot deadlock.

On CPU, jaxlib 0.10 spreads a large batched call over the thread pool that it runs on and then
waits, so a few such calls at once leave no thread to do the work. A call on one matrix, or on a
batch with little work, runs in place.
"""

from collections.abc import Sequence
from functools import partial

import jax.numpy as jnp
from jax import Array, lax

from grads._core.jax_traits import LAPACK_CAN_DEADLOCK
from grads._core.kernel import Target
from jaxops._linalg.batch import BatchFunction, batch_size, flattened, has_at_least, in_pieces

# Batch size times `cost`, up to which jaxlib keeps a call on one thread.
_MOST_WORK = 100_000
# XLA spreads this many independent calls over its threads. Only the LU gains from that.
SIDE_BY_SIDE = 16


def is_usable(target: Target, a: Array) -> bool:
    """False for a CPU batch that may be sharded: cutting it into safe calls would gather it."""
    return not (LAPACK_CAN_DEADLOCK and target.cpu and target.partitioned and has_at_least(2, a))


def call(
    target: Target, function: BatchFunction, cost: int, *args: Array, at_once: int = 1
) -> Sequence[Array]:
    """Apply `function`, which takes about `cost` multiplications a matrix, to a batch."""
    if not (LAPACK_CAN_DEADLOCK and target.cpu and has_at_least(2, args[0])):
        return function(*args)
    if target.symbolic:
        return flattened(lambda *xs: lax.map(lambda one: function(*one), xs), *args)
    most = max(_MOST_WORK // max(cost, 1), 1)
    if batch_size(args[0]) <= most:
        return function(*args)
    group = partial(_side_by_side, function, most)
    return flattened(partial(in_pieces, group, most * at_once), *args)


def _side_by_side(function: BatchFunction, most: int, *args: Array) -> list[Array]:
    starts = range(0, len(args[0]), most)
    results = [function(*(x[start : start + most] for x in args)) for start in starts]
    return [jnp.concatenate(parts) for parts in zip(*results, strict=True)]
