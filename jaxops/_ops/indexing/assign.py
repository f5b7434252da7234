"""Ops that write through a subscript."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import Tracer

from jaxops import _dtypes
from jaxops._checks.arrays import ArrayInput, as_array, as_value
from jaxops._checks.attributes import canonical_axes, static_bool, static_ints
from jaxops._checks.dispatch import checked_jit
from jaxops._checks.runtime import Checks, Policy, index_policy
from jaxops._checks.sharding import sharded_like
from jaxops._checks.signature import public_op
from jaxops._ops.indexing.subscripts import Entry, Single, parse
from jaxops._ops.indexing.write import write


@public_op(dtypes=_dtypes.MOVABLE)
def set_value(
    x: ArrayInput,
    index: Any,
    value: ArrayInput,
    *,
    mode: str = "raise",
    wrap_negative_indices: bool = True,
) -> Array:
    """Return `x` as it would be after `x[index] = value`.

    Unlike with `x.at[index].set(value)`, masks and slice bounds may be traced, an index out of
    range raises, and of several writes to one element the last wins on every device.

    Integers are applied before index arrays, as in Paddle and PyTorch: on shape (2, 3, 2),
    `[0, :, [0, 1]]` selects (3, 2), where NumPy selects (2, 3).

    Args:
        x: The array to write into.
        index: Any mix of integers, slices, `None`, `...`, lists, integer arrays, masks and
            `jax.ds(start, size)` windows, written as in `np.s_[...]`.
        value: Broadcasts to the selection and is cast to the dtype of `x`.
        mode: "raise", "drop" (or "fill"), or "promise_in_bounds". "drop" skips what is out of
            range; given a mask or traced slice and a different number of rows, it writes as many
            as there are of both.
        wrap_negative_indices: If false, negative indices are out of range. Slice bounds always
            follow Python's rules.

    Examples:
        >>> jaxops.set_value([1, 2, 3, 4], np.s_[::-2], [8, 9]).tolist()
        [1, 9, 3, 8]
        >>> jax.jit(lambda x: jaxops.set_value(x, x > 15, 0))(jnp.array([10, 20, 30])).tolist()
        [10, 0, 0]
    """
    policy = index_policy("set_value", mode, wrap_negative_indices)
    return _assign(policy, x, "index", index, value, add=False)


@public_op(dtypes=_dtypes.MOVABLE)
def index_put(
    x: ArrayInput,
    indices: Sequence[ArrayInput] | ArrayInput,
    value: ArrayInput,
    accumulate: bool = False,
    *,
    mode: str = "raise",
    wrap_negative_indices: bool = True,
) -> Array:
    """Return `x` with `value` written, or with `accumulate` added, at `x[tuple(indices)]`.

    `indices` holds integer arrays or masks for the leading axes; they broadcast together, and
    `value` broadcasts to the selection. Accumulating bools is OR. The keywords are those of
    `set_value`.

    Examples:
        >>> jaxops.index_put(np.zeros((2, 2), int), ([0, 0], [1, 1]), 3, accumulate=True).tolist()
        [[0, 6], [0, 0]]
    """
    op = "index_put"
    given = tuple(indices) if isinstance(indices, list | tuple) else (indices,)
    if not given or any(item is None or item is ... or isinstance(item, slice) for item in given):
        raise TypeError(
            f"{op}: indices must hold one or more integer arrays or masks, got {indices!r}; "
            "use set_value for slices"
        )
    add = static_bool(op, "accumulate", accumulate)
    return _assign(index_policy(op, mode, wrap_negative_indices), x, "indices", given, value, add)


@public_op(dtypes=_dtypes.MOVABLE)
def slice_scatter(
    x: ArrayInput,
    value: ArrayInput,
    axes: Sequence[int],
    starts: ArrayInput,
    ends: ArrayInput,
    strides: ArrayInput,
    *,
    decrease_axes: Sequence[int] = (),
    none_axes: Sequence[int] = (),
    mode: str = "raise",
) -> Array:
    """Return `x` with `value` written to the slice `starts:ends:strides` of each of `axes`.

    Args:
        x: The array to write into.
        value: Broadcasts to the selection and is cast to the dtype of `x`.
        axes: The axes to slice.
        starts: One bound for each axis, by Python's slice rules; they may be traced.
        ends: Like `starts`.
        strides: Like `starts`; not 0.
        decrease_axes: Axes of `x` to drop from the selection. Each must have extent 1 in it.
        none_axes: Where the selection gains new axes, counted before any is dropped:
            `x[1, :, None]` is `decrease_axes=[0], none_axes=[2]`.
        mode: As in `set_value`.

    Examples:
        >>> jaxops.slice_scatter(np.zeros(5, int), [1, 2], [0], [1], [5], [2]).tolist()
        [0, 1, 0, 2, 0]
    """
    op = "slice_scatter"
    x = as_array(op, "x", x, _dtypes.MOVABLE)

    def listed(name: str, values: Any, rank: int) -> tuple[int, ...]:
        given = static_ints(op, name, values)
        if given and rank == 0:
            raise ValueError(f"{op}: {name} must be empty, as x is 0-d; got {list(given)}")
        return canonical_axes(op, given, rank, name)

    sliced = listed("axes", axes, x.ndim)
    named = {"starts": starts, "ends": ends, "strides": strides}
    bounds = [_per_axis(op, name, values, len(sliced)) for name, values in named.items()]
    subscript: list[Any] = [slice(None)] * x.ndim
    for axis, *three in zip(sliced, *bounds, strict=True):
        subscript[axis] = slice(*three)
    for axis in listed("decrease_axes", decrease_axes, x.ndim):
        subscript[axis] = Single(subscript[axis])
    added = static_ints(op, "none_axes", none_axes)
    for axis in sorted(listed("none_axes", added, x.ndim + len(added))):
        subscript.insert(axis, None)
    name = "starts, ends or strides"
    return _assign(index_policy(op, mode), x, name, tuple(subscript), value, add=False)


def _per_axis(op: str, name: str, values: Any, count: int) -> list[Any]:
    if not isinstance(values, list | tuple):
        values = values if isinstance(values, Tracer) else np.asanyarray(values)
        values = list(values.reshape(-1))
    if len(values) != count:
        raise ValueError(
            f"{op}: {name} must have one entry for each of the {count} axes, got {len(values)}"
        )
    return list(values)


def _assign(policy: Policy, x: Any, name: str, subscript: Any, value: Any, add: bool) -> Array:
    x = as_array(policy.op, "x", x, _dtypes.ALL if add else _dtypes.MOVABLE)
    entries, new_axes = parse(policy.op, name, subscript, x.shape)
    value = as_value(policy.op, "value", value, x.dtype)
    return _set_value(policy, entries, x, value, new_axes, add)


@checked_jit(operands=2)
def _set_value(
    checks: Checks, entries: list[Entry], x: Array, value: Any, new_axes: tuple[int, ...], add: bool
) -> Array:
    def assign(x: Array, value: Array, entries: list[Entry]) -> Array:
        expanded = jnp.expand_dims(x, new_axes)
        written = write(checks, entries, expanded, value.astype(x.dtype), add)
        return checks.finish(written.reshape(x.shape))

    return sharded_like(assign, x, jnp.asarray(value), entries)
