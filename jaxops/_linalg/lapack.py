"""Calls to the platform's linear algebra library that cannot deadlock.

On CPU, jaxlib 0.10 spreads a large batched call over the thread pool that it runs on and then
waits, so a few such calls at once leave no thread to do the work. A call on one matrix, or on a
batch with little work, runs in place.
"""

import math
import os
from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from grads.kernel import Target
from jaxops._linalg.batch import BatchFunction, batch_size, flattened, has_at_least, in_pieces

_CAN_DEADLOCK = jax.__version_info__ < (0, 12)
# Batch size times `cost`, up to which jaxlib keeps a call on one thread.
_MOST_WORK = 100_000
# XLA runs independent loops at the same time, which gives back the threads. Each is compiled.
_STREAMS = min(os.cpu_count() or 1, 4)


def is_usable(target: Target, a: Array) -> bool:
    """False for a CPU batch that may be sharded: cutting it into safe calls would gather it."""
    return not (_CAN_DEADLOCK and target.cpu and target.partitioned and has_at_least(2, a))


def call(target: Target, function: BatchFunction, cost: int, *args: Array) -> Sequence[Array]:
    """Apply `function`, which takes about `cost` multiplications a matrix, to a batch."""
    if not (_CAN_DEADLOCK and target.cpu and has_at_least(2, args[0])):
        return function(*args)
    if target.symbolic:
        return flattened(lambda *xs: lax.map(lambda one: function(*one), xs), *args)
    most = max(_MOST_WORK // max(cost, 1), 1)
    if batch_size(args[0]) <= most:
        return function(*args)
    return flattened(partial(_in_streams, function, most), *args)


def _in_streams(function: BatchFunction, most: int, *args: Array) -> list[Array]:
    whole = range(len(args[0]))
    share = math.ceil(len(whole) / _STREAMS)
    streams = [in_pieces(function, most, whole[i : i + share], *args) for i in whole[::share]]
    return [jnp.concatenate(parts) for parts in zip(*streams, strict=True)]
