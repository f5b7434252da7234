"""Kernels on batches of matrices, and ways to lay a batch out or cut it up."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from grads._core.kernel import BatchDims, Kernel, Target, vary_together
from jaxops._linalg.lanes import repeat, settled

BatchFunction = Callable[..., Sequence[Array]]

# Above this many bytes a batch is worked through in pieces, so that scratch stays in one core's
# cache and XLA does not hand each step to other threads.
_PIECE_BYTES = 448 * 2**10
# The solves of a value and its gradient share work that XLA merges, but not across loops.
MERGED_BYTES = 2**22
# Vector loops take this many entries at a time, and any that are left one by one.
_LANES = 32
# Fewer matrices than this do not fill the vector lanes.
FEWEST_VECTORISED = 16


@dataclass(frozen=True)
class MatrixKernel(Kernel):
    """A kernel whose operands and results all start with the same batch axes."""

    def batch(self, args: Sequence[Array], dims: BatchDims) -> tuple[Sequence[Array], BatchDims]:
        results = self(*with_leading_batch(args, dims))
        return results, (0,) * len(results)


@dataclass(frozen=True)
class OperatorKernel(MatrixKernel):
    """A kernel linear in its second operand. A batch axis of all the others may have size 1."""

    def batch(self, args: Sequence[Array], dims: BatchDims) -> tuple[Sequence[Array], BatchDims]:
        a, b, *rest = args
        if dims[1] is None or dims.count(None) < len(dims) - 1:
            return super().batch(args, dims)
        return self(a[None], jnp.moveaxis(b, dims[1], 0), *(x[None] for x in rest)), (0,)


def with_leading_batch(args: Sequence[Array], dims: BatchDims) -> Sequence[Array]:
    """The operands with a `vmap` batch as their first axis, repeated where they lack it."""
    size = next(x.shape[dim] for x, dim in zip(args, dims, strict=True) if dim is not None)
    return jax.vmap(lambda *xs: xs, dims, axis_size=size)(*args)


def batch_size(a: Array) -> int:
    return math.prod(a.shape[:-2])


def has_at_least(count: int, a: Array) -> bool:
    """Whether the batch holds `count` matrices. One of unknown size is taken to."""
    return jax.export.is_symbolic_dim(batch_size(a)) or batch_size(a) >= count


def is_within(size: int, a: Array) -> bool:
    """Whether the matrices are known to have at most `size` rows and columns."""
    return all(not jax.export.is_symbolic_dim(n) and n <= size for n in a.shape[-2:])


def is_vectorised(target: Target, size: int, a: Array) -> bool:
    """Whether this is a CPU batch of enough matrices, of at most `size` rows and columns."""
    return target.cpu and is_within(size, a) and has_at_least(FEWEST_VECTORISED, a)


def flattened(function: BatchFunction, *args: Array) -> list[Array]:
    """Apply `function` with the batch axes of the first argument merged into one."""
    shape, count = args[0].shape[:-2], batch_size(args[0])
    results = function(*(x.reshape(count, *x.shape[len(shape) :]) for x in args))
    return [x.reshape(*shape, *x.shape[1:]) for x in results]


def in_pieces(function: BatchFunction, most: int, *args: Array) -> Sequence[Array]:
    """Apply `function` to at most `most` entries of the leading axis at a time."""
    count = len(args[0])
    if count <= most:
        return function(*args)
    pieces = -(-count // most)
    lanes = _LANES if most > _LANES else 1
    size = min(-(-count // (pieces * lanes)) * lanes, most)
    function = jax.jit(function)  # traced once, for its result types and for the loop

    # The last piece overlaps the one before, because a dynamic slice is shifted inward.
    def piece(index: Array | int) -> Sequence[Array]:
        return function(*(lax.dynamic_slice_in_dim(x, index * size, size) for x in args))

    def store(index: Array, results: list[Array]) -> list[Array]:
        pairs = zip(results, piece(index), strict=True)
        return [lax.dynamic_update_slice_in_dim(x, part, index * size, 0) for x, part in pairs]

    empty = [lax.empty((count, *x.shape[1:]), x.dtype) for x in jax.eval_shape(piece, 0)]
    return repeat(pieces, store, vary_together(args[0], *empty)[1:])


def batch_last(
    target: Target, function: BatchFunction, *args: Array, piece_bytes: int = _PIECE_BYTES
) -> Sequence[Array]:
    """Apply `function` with the batch axes moved last, where vector instructions run along them."""

    def moved(*args: Array) -> list[Array]:
        rank = args[0].ndim - 2
        front, back = range(rank), range(-rank, 0)
        results = function(*(settled(jnp.moveaxis(x, front, back)) for x in args))
        return [jnp.moveaxis(x, back, front) for x in results]

    if not target.tuned:  # merging or slicing sharded axes would gather them
        return moved(*args)
    bytes_each = max(math.prod(x.shape[-2:]) * x.dtype.itemsize for x in args)
    most = max(piece_bytes // bytes_each, 2 * _LANES)
    return flattened(partial(in_pieces, moved, most), *args)
