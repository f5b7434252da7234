"""searchsorted."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from grads._core.bounded_jit import bounded_jit
from grads._core.integers import clipped
from grads._core.precision import widen
from grads._rules.indexing.points import Gather
from grads._rules.order import search
from jaxops import _dtypes
from jaxops._checks.arrays import ArrayInput, as_array, as_index, as_value
from jaxops._checks.attributes import one_of, static_bool
from jaxops._checks.dispatch import checked_jit
from jaxops._checks.runtime import Checks, index_policy
from jaxops._checks.shapes import require_sane_size
from jaxops._checks.sharding import sharded_like
from jaxops._checks.signature import public_op
from jaxops._ops.order.sorting import as_indices

_OP = "searchsorted"


@public_op(dtypes=_dtypes.REAL, aliases={"input": "values"})
def searchsorted(
    sorted_sequence: ArrayInput,
    values: ArrayInput,
    out_int32: bool = False,
    right: bool = False,
    *,
    side: str | None = None,
    sorter: ArrayInput | None = None,
) -> Array:
    """For each value, the index at which it would go into a sequence in the order of `sort`.

    Unlike in jax.numpy, the sequences may be batched, and arrays of different dtypes are compared
    exactly. Python numbers are first rounded to a float sequence's dtype.

    Args:
        sorted_sequence: One sequence for all values, or one along the last axis for each row of
            them. That it ascends is not checked.
        values: What to look up.
        out_int32: Gives int32 even if 64-bit types are on.
        right: Whether a value goes after the elements that equal it.
        side: "left" or "right", in place of `right`.
        sorter: The indices that sort `sorted_sequence`, if it is not sorted itself.

    Examples:
        >>> jaxops.searchsorted([1, 3, 3, 7], [3, 3.5, 9]).tolist()
        [1, 3, 4]
    """
    sequence = as_array(_OP, "sorted_sequence", sorted_sequence, _dtypes.REAL)
    if _is_float(sequence) and not hasattr(values, "dtype"):
        values = jnp.asarray(as_value(_OP, "values", values, sequence.dtype), sequence.dtype)
    values = as_array(_OP, "values", values, _dtypes.REAL)
    right = static_bool(_OP, "right", right)
    if side is not None:
        if one_of(_OP, "side", side, ("left", "right")) == "left" and right:
            raise ValueError(f"{_OP}: side='left' contradicts right=True; give only one")
        right = side == "right"
    if sequence.ndim != 1 and (
        not sequence.ndim == values.ndim > 0 or sequence.shape[:-1] != values.shape[:-1]
    ):
        raise ValueError(
            f"{_OP}: sorted_sequence must be a vector, or differ from values only in the last "
            f"axis; got shapes {sequence.shape} and {values.shape}"
        )
    if sorter is not None:
        sorter = as_index(_OP, "sorter", sorter)
        if sorter.shape != sequence.shape:
            raise ValueError(
                f"{_OP}: sorter must have the shape of sorted_sequence, {sequence.shape}, "
                f"got {sorter.shape}"
            )
        sequence = _in_order(index_policy(_OP, "raise"), sorter, sequence)
    return _searchsorted(sequence, values, right, static_bool(_OP, "out_int32", out_int32))


def _is_float(x: Any) -> bool:
    return jnp.issubdtype(x.dtype, jnp.floating)


@checked_jit(operands=1)
def _in_order(checks: Checks, sorter: Any, sequence: Array) -> Array:
    axis = sequence.ndim - 1
    sorter, options = checks.lookup("sorter", sorter, sequence.shape[axis], axis)
    return sharded_like(lambda x, at: Gather((axis,), **options).apply([at], x), sequence, sorter)


@bounded_jit(2, 3)
def _searchsorted(sequence: Array, values: Array, right: bool, out_int32: bool) -> Array:
    require_sane_size(_OP, "sorted_sequence", sequence.shape)

    def find(values: Array, sequence: Array) -> Array:
        rows = jnp.atleast_1d(values)
        sequence = jnp.expand_dims(sequence, range(rows.ndim - sequence.ndim))
        found = _search_exactly(sequence, rows, right).reshape(values.shape)
        return found if out_int32 else as_indices(found)

    return sharded_like(find, *jax.lax.stop_gradient((values, sequence)))


def _digits(dtype: np.dtype) -> int:
    if jnp.issubdtype(dtype, jnp.floating):
        return jnp.finfo(dtype).nmant + 1
    return 1 if dtype.kind == "b" else int(jnp.iinfo(dtype).max).bit_length()


def _search_exactly(sequence: Array, values: Array, right: bool) -> Array:
    with jax.numpy_dtype_promotion("standard"):
        joint = jax.dtypes.canonicalize_dtype(jnp.promote_types(sequence.dtype, values.dtype))
    if _digits(joint) >= max(_digits(sequence.dtype), _digits(values.dtype)):
        return search(sequence.astype(joint), values.astype(joint), right)
    # No dtype holds both. Nothing in the sequence lies between a value and its nearest there.
    nearest, is_above, is_below = _rounded(values, sequence.dtype)
    goes_after = is_above | (right & ~is_below)
    return jnp.where(goes_after, search(sequence, nearest, True), search(sequence, nearest, False))


def _rounded(values: Array, dtype: np.dtype) -> tuple[Array, Array, Array]:
    """A neighbour in `dtype` of each value, and whether the value is above or below it."""
    if jnp.issubdtype(dtype, jnp.floating):
        # An explicit rounding, as XLA may drop a cast to half precision and back.
        info, wide = jnp.finfo(dtype), values.astype(jnp.promote_types(dtype, "float32"))
        nearest = jax.lax.reduce_precision(wide, info.nexp, info.nmant)
        whole, is_above, is_below = _rounded(nearest, values.dtype)
        return nearest.astype(dtype), is_below | (values > whole), is_above | (values < whole)
    least, most = jnp.iinfo(dtype).min, jnp.iinfo(dtype).max
    if not _is_float(values):
        inside = clipped(values, least, most)
        return inside.astype(dtype), values > inside, values < inside
    values = widen(values)
    is_past, whole = ~(values < float(most + 1)), jnp.maximum(jnp.floor(values), float(least))
    nearest = jnp.where(is_past, np.array(most, dtype), whole.astype(dtype))
    return nearest, is_past | (values > whole), values < whole
