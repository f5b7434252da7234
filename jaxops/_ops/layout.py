"""Ops that lay existing entries out in a new shape."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from grads._core.bounded_jit import bounded_jit
from grads._rules.broadcast import broadcast
from grads._rules.indexing.points import AssignPoints, Gather
from jaxops import _dtypes
from jaxops._checks.arrays import ArrayInput, as_array, as_operand, as_scalar
from jaxops._checks.attributes import static_int, static_ints
from jaxops._checks.keys import on_key_data
from jaxops._checks.shapes import require_sane_size
from jaxops._checks.sharding import with_result_sharding
from jaxops._checks.signature import public_op, sizes_one_by_one


@public_op(dtypes=_dtypes.MOVABLE, aliases={"size": "shape"}, reorder=sizes_one_by_one)
def expand(x: ArrayInput, shape: Sequence[int] | ArrayInput) -> Array:
    """Broadcast `x` to `shape`, in which -1 keeps the size of an existing axis.

    Also available as `broadcast_to`. A half-precision gradient is summed in float32.

    Examples:
        >>> jaxops.expand([1, 2, 3], [2, -1]).tolist()
        [[1, 2, 3], [1, 2, 3]]
    """
    sizes = static_ints("expand", "shape", shape)
    return _expand(as_operand("expand", "x", x), sizes)


@bounded_jit(1)
def _expand(x: Array, sizes: tuple[int, ...]) -> Array:
    x = as_array("expand", "x", x, _dtypes.MOVABLE)
    added = len(sizes) - x.ndim
    problem = f"expand: x of shape {x.shape} cannot take shape {list(sizes)}"
    if added < 0:
        raise ValueError(f"{problem}; give at least {x.ndim} sizes")
    if any(size < 0 for size in sizes[:added]):
        raise ValueError(f"{problem}; give each new axis a size of 0 or more, not -1")
    kept = [own if size == -1 else size for own, size in zip(x.shape, sizes[added:], strict=True)]
    if any(size < 0 or own not in (1, size) for own, size in zip(x.shape, kept, strict=True)):
        raise ValueError(f"{problem}; only an axis of size 1 can change, and -1 keeps a size")
    shape = (*sizes[:added], *kept)
    require_sane_size("expand", "shape", shape)
    return on_key_data(lambda _, x: broadcast(x, shape), x)


@public_op(dtypes=_dtypes.MOVABLE)
def diag(x: ArrayInput, offset: int = 0, padding_value: ArrayInput = 0) -> Array:
    """Put a vector on a diagonal of a square matrix, or read a diagonal of a matrix.

    `offset` counts diagonals above the main one; outside a matrix, it reads nothing.
    `padding_value` fills the rest of a matrix made from a vector. A 0-d `x` counts as length 1.

    Examples:
        >>> jaxops.diag([1, 2], offset=1, padding_value=9).tolist()
        [[9, 1, 9], [9, 9, 2], [9, 9, 9]]
    """
    x = as_array("diag", "x", x, _dtypes.MOVABLE)
    padding = None
    if x.ndim < 2 and not (type(padding_value) is int and padding_value == 0):
        padding = as_scalar("diag", "padding_value", padding_value, x.dtype)
    return _diag(x, padding, static_int("diag", "offset", offset))


@bounded_jit(2)
def _diag(x: Array, padding: Any, offset: int) -> Array:
    if x.ndim > 2:
        raise ValueError(f"diag: x must have rank 0, 1 or 2, got shape {x.shape}; use jax.vmap")
    row, column = max(-offset, 0), max(offset, 0)

    def diagonal(length: int) -> list[Array]:
        steps = lax.iota("int32", length)[:, None]
        return [steps + row, steps + column] if length else [steps, steps]

    def read(x: Array, padding: Any) -> Array:
        length = max(min(x.shape[0] - row, x.shape[1] - column), 0)
        return Gather((0, 1)).apply(diagonal(length), x)[:, 0]

    def build(x: Array, padding: Any) -> Array:
        shape = (x.size + abs(offset),) * 2
        require_sane_size("diag", "x and offset", shape)
        blank = broadcast(jnp.zeros((), x.dtype) if padding is None else padding, shape)
        return AssignPoints((0, 1), unique=True).apply(diagonal(x.size), blank, x.reshape(-1, 1))

    move = read if x.ndim == 2 else build
    return on_key_data(lambda _, *args: with_result_sharding(move, jax.P(), *args), x, padding)
