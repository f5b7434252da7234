"""Ops that read or write where a mask is true."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import PartitionSpec

from grads._core.bounded_jit import bounded_jit
from grads._core.points import Shape
from grads._rules.broadcast import broadcast
from grads._rules.indexing.compaction import compress, expand, true_positions
from jaxops import _dtypes
from jaxops._checks.arrays import ArrayInput, as_array, as_index, as_scalar, as_value, require_dtype
from jaxops._checks.attributes import static_bool, static_size
from jaxops._checks.dispatch import checked_jit
from jaxops._checks.runtime import Checks, index_policy, is_on_host
from jaxops._checks.shapes import aligned_shape, joint_shape, require_sane_size
from jaxops._checks.sharding import first_use, spec_of, with_result_sharding
from jaxops._checks.signature import public_op
from jaxops._ops.indexing.counts import (
    at_length,
    concrete,
    count_of,
    counted_as,
    fitted,
    known_count,
)
from jaxops._ops.indexing.gather import as_fill_value
from jaxops._ops.indexing.regions import unravelled


@public_op(dtypes=_dtypes.MOVABLE)
def masked_fill(x: ArrayInput, mask: ArrayInput, value: ArrayInput) -> Array:
    """Return `x` with `value` where `mask` is true, or not zero.

    `x` and `mask` broadcast together, and `value` broadcasts to them. Unlike with
    `jnp.where(mask, value, x)`, the result has the dtype of `x`, and half-precision gradients of
    what was broadcast accumulate in float32.

    Examples:
        >>> jaxops.masked_fill([[1.0, 2.0], [3.0, 4.0]], [False, True], -np.inf).tolist()
        [[1.0, -inf], [3.0, -inf]]
    """
    op = "masked_fill"
    # An eager call takes microseconds, so usual arguments are checked only while it is traced.
    if not (isinstance(x, Array) and isinstance(mask, Array)):
        x, mask = as_array(op, "x", x, _dtypes.MOVABLE), as_index(op, "mask", mask, _dtypes.ALL)
    # JAX rounds a Python float to float32 in one step, but warns if it overflows.
    if type(value) is not float or x.dtype != np.float32 or 1e38 < abs(value) < math.inf:
        value = as_value(op, "value", value, x.dtype)
    return _masked_fill(mask, x, value)


@public_op(dtypes=_dtypes.MOVABLE)
def masked_select(
    x: ArrayInput,
    mask: ArrayInput,
    *,
    size: int | None = None,
    mode: str = "raise",
    fill_value: ArrayInput | None = None,
) -> Array:
    """Return the elements of `x` where `mask` is true, as a vector in row-major order.

    Unlike with `x[mask]`, the two broadcast together, and the mask may be traced. Unlike with
    `jnp.extract`, more elements than `size` raise.

    Args:
        x: The array to read.
        mask: Bools.
        size: The length to which the result is padded. A traced mask needs it.
        mode: With "drop" (or "fill"), elements past `size` are left out. "promise_in_bounds"
            skips the check.
        fill_value: The padding, which passes no gradient to `x`; 0 by default.

    Examples:
        >>> jaxops.masked_select([[1, 2], [3, 4]], [False, True]).tolist()
        [2, 4]
        >>> jax.jit(lambda x: jaxops.masked_select(x, x > 1, size=3))(jnp.array([3, 1, 2])).tolist()
        [3, 2, 0]
    """
    op = "masked_select"
    x, mask = as_array(op, "x", x, _dtypes.MOVABLE), _as_mask(op, mask)
    policy, fill = index_policy(op, mode), as_fill_value(op, fill_value, x)
    if size is not None:
        return _masked_select(policy, mask, x, fill, static_size(op, "size", size))
    shape = x.shape if x.shape == mask.shape else joint_shape(op, x=x.shape, mask=mask.shape)
    copies = math.prod(shape) // max(mask.size, 1)
    count = known_count(op, "mask", mask) if copies else 0
    require_sane_size(op, "mask", (count * copies,))
    policy = index_policy(op, "promise_in_bounds")
    return at_length(lambda n: _masked_select(policy, mask, x, None, n * copies), count, 0, copies)


@public_op(dtypes=_dtypes.MOVABLE)
def masked_scatter(
    x: ArrayInput, mask: ArrayInput, value: ArrayInput, *, mode: str = "raise"
) -> Array:
    """Return `x` with the elements of `value`, in row-major order, where `mask` is true.

    Unlike with `jnp.place`, too few values raise and are not repeated.

    Args:
        x: The array to write into. It broadcasts together with `mask`.
        mask: Bools; they may be traced.
        value: Of any shape, and cast to the dtype of `x`. A surplus is ignored.
        mode: With "drop" (or "fill"), places that are left without a value keep that of `x`.
            "promise_in_bounds" skips the check.

    Examples:
        >>> jaxops.masked_scatter([[1, 2], [3, 4]], [False, True], [7, 8, 9]).tolist()
        [[1, 7], [3, 8]]
    """
    op = "masked_scatter"
    x, mask = as_array(op, "x", x, _dtypes.MOVABLE), _as_mask(op, mask)
    return _masked_scatter(index_policy(op, mode), mask, x, as_value(op, "value", value, x.dtype))


@public_op(dtypes=_dtypes.ALL)
def nonzero(
    x: ArrayInput,
    as_tuple: bool = False,
    *,
    size: int | None = None,
    mode: str = "raise",
    fill_value: ArrayInput | None = None,
) -> Any:
    """Return the indices of the elements of `x` that are not zero, one row for each.

    With `as_tuple`, it gives one vector for each axis, as `jnp.nonzero` does; a 0-d `x` then counts
    as a vector. Unlike there, more elements than `size` raise, and subnormal numbers are not zero.
    The keywords are those of `masked_select`.

    Examples:
        >>> jaxops.nonzero([[0, 5], [7, 0]]).tolist()
        [[0, 1], [1, 0]]
        >>> jaxops.nonzero([0, 5, 0], as_tuple=True, size=2, fill_value=-1)[0].tolist()
        [1, -1]
    """
    op = "nonzero"
    policy, as_tuple = index_policy(op, mode), static_bool(op, "as_tuple", as_tuple)
    x = concrete(as_index(op, "x", x, _dtypes.ALL))
    dtype = jax.dtypes.canonicalize_dtype(int)
    fill = as_scalar(op, "fill_value", 0 if fill_value is None else fill_value, dtype)
    if is_on_host(x) and (size is None or isinstance(x, np.ndarray)):
        x = _is_nonzero(x)

    def run(length: int) -> Any:
        indices = _nonzero(policy, x, fill, length, as_tuple)
        return jnp.unstack(indices) if as_tuple else indices

    if size is not None:
        return run(static_size(op, "size", size))
    policy = index_policy(op, "promise_in_bounds")
    return at_length(run, known_count(op, "x", x))


def _as_mask(op: str, mask: Any) -> Any:
    is_empty_list = isinstance(mask, list | tuple) and not jax.tree.leaves(mask)
    return as_index(op, "mask", np.asarray(mask, bool) if is_empty_list else mask, _dtypes.BOOL)


def _is_nonzero(x: Any) -> Any:
    if x.dtype == bool:
        return x
    if is_on_host(x):
        return np.asarray(np.asarray(x) != 0)
    if not jnp.issubdtype(x.dtype, jnp.inexact):
        return x != 0
    # XLA compares subnormal numbers as zero, so this tests all bits but the sign.
    parts = (x.real, x.imag) if x.dtype.kind == "c" else (x,)
    bits = [lax.bitcast_convert_type(part, f"uint{8 * part.dtype.itemsize}") for part in parts]
    return (bits[0] | bits[-1]) << 1 != 0


def _rows(op: str, mask: Any, shape: Shape, size: int) -> tuple[Array, Any, Shape]:
    """`mask` over the leading axes of `shape`, its count there, and the axes that it takes whole.

    Those move as rows, provided that `size` elements make whole rows.
    """
    own, rank = (1,) * (len(shape) - mask.ndim) + mask.shape, len(shape)
    while rank and own[rank - 1] == 1 and shape[rank - 1] != 0:
        if size % math.prod(shape[rank - 1 :]) != 0:
            break
        rank -= 1
    require_sane_size(op, "mask", (math.prod(shape[:rank]),))
    copies = math.prod(shape[axis] for axis in range(rank) if own[axis] == 1)
    rows = jnp.broadcast_to(mask.reshape(own[:rank]), shape[:rank])
    return rows, count_of(mask) * copies, shape[rank:]


def _elementwise_sharding(shape: Shape, *arrays: Any) -> PartitionSpec:
    specs = [(None,) * (len(shape) - array.ndim) + spec_of(array) for array in arrays]
    return first_use(*(next(filter(None, axes), None) for axes in zip(*specs, strict=True)))


@bounded_jit()
def _masked_fill(mask: Array, x: Array, value: Array) -> Array:
    require_dtype("masked_fill", "x", x.dtype, _dtypes.MOVABLE)
    require_dtype("masked_fill", "mask", mask.dtype)
    shape = joint_shape("masked_fill", x=x.shape, mask=mask.shape)
    aligned = aligned_shape("masked_fill", "value", value.shape, shape)

    def fill(mask: Array, x: Array, value: Array) -> Array:
        value = value if value.dtype == x.dtype else value.astype(x.dtype)
        values = broadcast(value.reshape(aligned), shape)
        return jnp.where(_is_nonzero(mask), values, broadcast(x, shape))

    return with_result_sharding(fill, _elementwise_sharding(shape, x, mask), mask, x, value)


@checked_jit(operands=2)
def _masked_select(checks: Checks, mask: Any, x: Array, fill: Any, size: int) -> Array:
    shape = joint_shape(checks.op, x=x.shape, mask=mask.shape)
    require_sane_size(checks.op, "size", (size,))

    def select(mask: Any, x: Array, fill: Any) -> Array:
        rows, count, inner = _rows(checks.op, mask, shape, size)
        width = math.prod(inner)
        fit = fitted(checks, "mask", count, size // width, width)
        packed = compress(rows, fit.limit, size // width, broadcast(x, shape))
        return checks.finish(fit.padded(checks, packed, fill).reshape(size))

    return with_result_sharding(select, PartitionSpec(), mask, x, fill)


@checked_jit(operands=2)
def _masked_scatter(checks: Checks, mask: Any, x: Array, value: Any) -> Array:
    shape = joint_shape(checks.op, x=x.shape, mask=mask.shape)

    def scatter(mask: Any, x: Array, value: Array) -> Array:
        rows, count, inner = _rows(checks.op, mask, shape, value.size)
        width = math.prod(inner)
        given = value.size // width
        problem = (
            f"mask selects {{value}} {counted_as(width)}, but value has only {value.size} entries; "
            'pass mode="drop" to write as many as there are'
        )
        count, fits = checks.require(count, 0, given, ValueError, problem)
        count = count.astype("int32")
        if fits is not None:  # only the places that get a value are written
            rows = expand(rows, count, jnp.zeros(rows.shape, bool), jnp.ones(given, bool))
        packed = value.astype(x.dtype).reshape(given, *inner)
        return checks.finish(expand(rows, count, broadcast(x, shape), packed))

    sharding = _elementwise_sharding(shape, x, mask)
    return with_result_sharding(scatter, sharding, mask, x, jnp.asarray(value))


@checked_jit(operands=1)
def _nonzero(checks: Checks, x: Any, fill: Any, size: int, by_axis: bool) -> Array:
    require_sane_size(checks.op, "x", (x.size,))
    require_sane_size(checks.op, "size", (size, x.ndim))

    def locate(x: Any, fill: Any) -> Array:
        mask = _is_nonzero(x)
        fit = fitted(checks, "x != 0", count_of(mask), size)
        places = unravelled(true_positions(mask, fit.limit, size), x.shape)
        padded = [fit.padded(checks, place.astype(fill.dtype), fill) for place in places]
        return checks.finish(jnp.stack(padded) if by_axis else jnp.stack(padded, 1)[:, : x.ndim])

    return with_result_sharding(locate, PartitionSpec(), x, fill)
