"""From counts and masks to positions."""

from collections.abc import Sequence
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from grads.gather import ScatterAdd
from grads.kernel import BatchDims, Kernel, Target

INT32_MAX = 2**31 - 1
_UNROLL = 4


@dataclass(frozen=True)
class RunningTotal(Kernel):
    """Cumulative sums of int32 counts along the last axis; they stop at `INT32_MAX`."""

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        (counts,) = args
        if counts.size == 0:
            return args
        if not target.tuned:
            # The first total past the limit has not wrapped yet, so it marks all that follow.
            totals = lax.cumsum(counts.astype("uint32"), counts.ndim - 1)
            past = lax.cummax(totals, counts.ndim - 1) > INT32_MAX
            return [jnp.where(past, INT32_MAX, totals).astype("int32")]
        rows = counts.reshape(-1, counts.shape[-1])
        totals = _along_row(rows[0]) if len(rows) == 1 else lax.map(_along_row, rows)
        return [totals.reshape(counts.shape)]

    def batch(self, args: Sequence[Array], dims: BatchDims) -> tuple[Sequence[Array], BatchDims]:
        return self(jnp.moveaxis(args[0], dims[0] or 0, 0)), (0,)


def _along_row(row: Array) -> Array:
    """XLA compiles so small a loop into one tight kernel, several times faster than its cumsum."""

    def add(total: Array, count: Array) -> tuple[Array, Array]:
        total = _add_up_to_the_limit(total, count.astype("uint32"))
        return total, total.astype("int32")

    return lax.scan(add, jnp.zeros_like(row[0], "uint32"), row, unroll=_UNROLL)[1]


def running_total(counts: Array) -> Array:
    return RunningTotal()(counts.astype("int32"))[0]


def total_of(counts: Array) -> Array:
    """The last entry of `running_total`."""
    unsigned = counts.astype("uint32")
    return lax.reduce(unsigned, np.uint32(0), _add_up_to_the_limit, (0,)).astype("int32")


def _add_up_to_the_limit(a: Array, b: Array) -> Array:
    return lax.min(a + b, np.uint32(INT32_MAX))


def sources_of_counts(counts: Array, axis: int, size: int) -> Array:
    """Along `axis`, position `i`, `counts[i]` times, cut to `size` or padded with the length.

    The source of a slot is the number of runs that end at or before it.
    """
    ends = running_total(jnp.moveaxis(counts, axis, -1))
    # A ragged end would cost a copy.
    slots = jnp.zeros((*ends.shape[:-1], size + -size % _UNROLL), "int32")
    marks = ScatterAdd((ends.ndim - 1,)).apply([ends], slots, jnp.ones_like(ends))
    return jnp.moveaxis(running_total(marks)[..., :size], -1, axis)
