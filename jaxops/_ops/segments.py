"""Reductions over the rows that share an id, and bincount."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import PartitionSpec

from grads._core.points import along
from grads._core.precision import widen
from grads._rules.indexing import segments
from grads._rules.indexing.means import row_means
from grads._rules.indexing.sums import row_sums
from jaxops import _dtypes
from jaxops._checks.arrays import ArrayInput, as_array, as_index
from jaxops._checks.attributes import static_size
from jaxops._checks.dispatch import checked_jit
from jaxops._checks.runtime import Checks, Policy, index_policy, is_on_host
from jaxops._checks.shapes import require_sane_size
from jaxops._checks.sharding import sharded_like, spec_of, with_result_sharding
from jaxops._checks.signature import DTYPES, public_op


@public_op(dtypes=_dtypes.NUMBER)
def segment_sum(
    data: ArrayInput,
    segment_ids: ArrayInput,
    *,
    num_segments: int | None = None,
    mode: str = "raise",
    wrap_negative_indices: bool = False,
) -> Array:
    """Sum the rows of `data` that share an id. An empty segment gives 0.

    Unlike in `jax.ops.segment_sum`, an id out of range raises, and a float sum does not drift
    with its length.

    Args:
        data: The rows, along the first axis.
        segment_ids: One integer for each row, in any order.
        num_segments: The result's length; the largest id plus 1 by default. Traced ids need it.
        mode: "raise", "drop" (or "fill") to leave out rows whose id is out of range, or
            "promise_in_bounds".
        wrap_negative_indices: If true, a negative id counts from the last segment.

    Examples:
        >>> jaxops.segment_sum([1, 2, 4], [2, 0, 2]).tolist()
        [2, 0, 5]
        >>> jaxops.segment_sum([1, 2, 4], [0, -1, 0], num_segments=2, mode="drop").tolist()
        [5, 0]
    """
    return _by_segment("segment_sum", data, segment_ids, num_segments, mode, wrap_negative_indices)


@public_op(dtypes=_dtypes.NUMBER)
def segment_mean(
    data: ArrayInput,
    segment_ids: ArrayInput,
    *,
    num_segments: int | None = None,
    mode: str = "raise",
    wrap_negative_indices: bool = False,
) -> Array:
    """Average the rows of `data` that share an id. The arguments are those of `segment_sum`.

    JAX has no such op, and its sum over a count gives NaN for an empty segment; this gives 0.
    A mean of integers is rounded toward zero, and is right even where their sum would overflow.

    Examples:
        >>> jaxops.segment_mean([1.0, 2.0, 4.0], [2, 0, 2]).tolist()
        [2.0, 0.0, 2.5]
    """
    return _by_segment("segment_mean", data, segment_ids, num_segments, mode, wrap_negative_indices)


@public_op(dtypes=_dtypes.REAL)
def segment_max(
    data: ArrayInput,
    segment_ids: ArrayInput,
    *,
    num_segments: int | None = None,
    mode: str = "raise",
    wrap_negative_indices: bool = False,
) -> Array:
    """The maximum of the rows that share an id. The arguments are those of `segment_sum`.

    An empty segment gives 0, where `jax.ops.segment_max` gives -inf. NaN propagates, and ties
    share the gradient evenly.

    Examples:
        >>> jaxops.segment_max([1.0, -2.0, 4.0], [2, 0, 2]).tolist()
        [-2.0, 0.0, 4.0]
    """
    return _by_segment("segment_max", data, segment_ids, num_segments, mode, wrap_negative_indices)


@public_op(dtypes=_dtypes.REAL)
def segment_min(
    data: ArrayInput,
    segment_ids: ArrayInput,
    *,
    num_segments: int | None = None,
    mode: str = "raise",
    wrap_negative_indices: bool = False,
) -> Array:
    """The minimum of the rows that share an id. The arguments are those of `segment_sum`.

    An empty segment gives 0, where `jax.ops.segment_min` gives inf. NaN propagates, and ties
    share the gradient evenly.

    Examples:
        >>> jaxops.segment_min([1.0, 2.0, 4.0], [2, 0, 2]).tolist()
        [2.0, 0.0, 1.0]
    """
    return _by_segment("segment_min", data, segment_ids, num_segments, mode, wrap_negative_indices)


@public_op(dtypes=_dtypes.FLOAT)
def segment_softmax(
    data: ArrayInput,
    segment_ids: ArrayInput,
    *,
    num_segments: int | None = None,
    mode: str = "raise",
    wrap_negative_indices: bool = False,
) -> Array:
    """The softmax over the rows that share an id. The arguments are those of `segment_sum`.

    The result has the shape of `data`. An entry of -inf gives 0 and gets a gradient of 0, also if
    its whole segment is -inf, where `jax.nn.softmax` gives NaN. So does a dropped row.

    Examples:
        >>> jaxops.segment_softmax([3.0, -jnp.inf, 3.0, 7.0], [0, 1, 0, 2]).tolist()
        [0.5, 0.0, 0.5, 1.0]
    """
    op = "segment_softmax"
    return _by_segment(op, data, segment_ids, num_segments, mode, wrap_negative_indices)


@public_op(dtypes=_dtypes.ALL)
def bincount(
    x: ArrayInput,
    weights: ArrayInput | None = None,
    minlength: int = 0,
    *,
    size: int | None = None,
    mode: str = "raise",
    wrap_negative_indices: bool = False,
) -> Array:
    """Count how often each integer from 0 up occurs in `x`, or sum the weights of each.

    Unlike in jax.numpy, a negative value raises instead of counting as 0, one beyond the last bin
    raises instead of being lost, and a sum of floats does not drift with its length.

    Args:
        x: Integers, 1-d or 0-d.
        weights: One for each element of `x`. The result has the dtype of their `jnp.sum`.
        minlength: The least number of bins.
        size: The number of bins, which a traced `x` needs.
        mode: "raise", "drop" (or "fill") to leave out values that have no bin, or
            "promise_in_bounds".
        wrap_negative_indices: If true, a negative value counts from the last bin.

    Examples:
        >>> jaxops.bincount([2, 0, 2], minlength=4).tolist()
        [1, 0, 2, 0]
        >>> jaxops.bincount([1, 1], [0.5, 2.0], size=3).tolist()
        [0.0, 2.5, 0.0]
    """
    op = "bincount"
    policy, ids = index_policy(op, mode, wrap_negative_indices), as_index(op, "x", x)
    shape = ids.shape
    if ids.ndim > 1:
        raise ValueError(f"{op}: x must be 1-d, got shape {shape}; flatten it, or use jax.vmap")
    terms = np.True_ if weights is None else as_array(op, "weights", weights)
    if weights is not None and terms.shape != shape:
        raise ValueError(f"{op}: weights must have the shape of x, {shape}, got {terms.shape}")
    least = static_size(op, "minlength", minlength)
    length = _length(policy, "x", ids, "size", size)
    if size is not None and least > length:
        raise ValueError(f"{op}: minlength is {least}, but size is {length}; pass only size")
    length = max(length, least) if size is None else length
    require_sane_size(op, "x or minlength" if size is None else "size", (length,))
    return _bincount(policy, ids, terms, length)


def _length(policy: Policy, name: str, ids: Any, keyword: str, given: Any) -> int:
    """The number of segments: as `given`, or else as many as `ids` need."""
    if given is not None:
        return static_size(policy.op, keyword, given)
    if not is_on_host(ids):
        raise TypeError(
            f"{policy.op}: {name} is traced, so the result's length is unknown; "
            f"pass {keyword}, or make {name} static"
        )
    # Ids that are all negative get a segment to be out of the range of, unless they are padding.
    least = int(ids.size > 0 and policy.mode == "raise" and not policy.wraps)
    return max(int(np.asarray(ids).max()) + 1, least) if ids.size else 0


def _by_segment(op: str, data: Any, ids: Any, num_segments: Any, mode: str, wraps: bool) -> Array:
    policy = index_policy(op, mode, wraps)
    data, ids = as_array(op, "data", data, DTYPES[op]), as_index(op, "segment_ids", ids)
    count = data.shape[0] if data.ndim else 1
    if ids.shape[1:] not in ((), (1,)) or ids.size != count:
        raise ValueError(
            f"{op}: segment_ids must have shape ({count},), one id for each row of data "
            f"{data.shape}, got shape {ids.shape}"
        )
    length = _length(policy, "segment_ids", ids, "num_segments", num_segments)
    cause = "segment_ids" if num_segments is None else "num_segments"
    require_sane_size(op, cause, (length, *data.shape[1:]))
    return _segments(policy, ids, data, length)


@checked_jit(operands=1)
def _segments(checks: Checks, ids: Any, data: Array, length: int) -> Array:
    kind, ids = checks.op.removeprefix("segment_"), along(0, max(data.ndim, 1), ids)
    if kind == "sum":  # one kernel, which checks the ids as it goes
        checked, options = checks.lookup("segment_ids", ids, length, 0)
    else:
        checked = checks.positions("segment_ids", ids, length, 0)

    def reduce(data: Array, ids: Array) -> Array:
        rows = jnp.atleast_1d(data)
        if kind == "sum":
            return row_sums(ids, rows, length, **options).astype(data.dtype)
        if kind == "mean":
            return row_means(ids, rows, length).astype(data.dtype)
        return segments.extreme(kind, length, ids, widen(rows)).astype(data.dtype)

    def softmax(data: Array, positions: Array) -> Array:
        result = segments.softmax(length, positions, widen(jnp.atleast_1d(data)))
        if not checks.trusts(ids):
            result = checks.filled(result, positions < length, None)
        return result.astype(data.dtype).reshape(data.shape)

    if kind == "softmax":
        return sharded_like(softmax, data, checked)
    return with_result_sharding(reduce, PartitionSpec(None, *spec_of(data)[1:]), data, checked)


@checked_jit(operands=1)
def _bincount(checks: Checks, x: Any, weights: Array, length: int) -> Array:
    x, options = checks.lookup("x", x.reshape(x.size), length, 0)

    def count(x: Array, weights: Array) -> Array:
        dtype = jax.eval_shape(jnp.sum, weights).dtype
        terms = jnp.broadcast_to(weights.astype(dtype), x.shape)
        return row_sums(x, terms, length, **options).astype(dtype)

    return with_result_sharding(count, PartitionSpec(None), x, weights)
