"""get_value."""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
from jax import Array

from grads._core.points import Shape
from jaxops import _dtypes
from jaxops._checks.arrays import ArrayInput, as_array
from jaxops._checks.attributes import static_size
from jaxops._checks.dispatch import checked_jit
from jaxops._checks.runtime import Checks, index_policy
from jaxops._checks.sharding import first_use, spec_of, with_result_sharding
from jaxops._checks.signature import public_op
from jaxops._ops.indexing.counts import at_length, known_count
from jaxops._ops.indexing.gather import as_fill_value
from jaxops._ops.indexing.read import read
from jaxops._ops.indexing.selection import Selection
from jaxops._ops.indexing.subscripts import Entry, Mask, Run, TracedSlice, parse

_OP = "get_value"


@public_op(dtypes=_dtypes.MOVABLE)
def get_value(
    x: ArrayInput,
    index: Any,
    *,
    size: int | None = None,
    mode: str = "raise",
    fill_value: ArrayInput | None = None,
    wrap_negative_indices: bool = True,
    out_sharding: Any = None,
) -> Array:
    """Return `x[index]`, for every index that `set_value` takes.

    Unlike in jax.numpy, an index out of range raises, masks and slice bounds may be traced, and
    half-precision gradients accumulate in float32.

    Integers are applied before index arrays, as in Paddle and PyTorch: on shape (2, 3, 2),
    `[0, :, [0, 1]]` selects (3, 2), where NumPy selects (2, 3).

    Args:
        x: The array to read.
        index: Any mix of integers, slices, `None`, `...`, lists, integer arrays, masks and
            `jax.ds(start, size)` windows, written as in `np.s_[...]`.
        size: The length to which the axis of the masks is padded or, if there is no mask, that of
            the one slice with bounds. A traced mask or slice needs it.
        mode: "raise", "fill" (or "drop"), or "promise_in_bounds". "fill" reads `fill_value` where
            an index is out of range, and cuts a selection that is longer than `size`.
        fill_value: The padding, which passes no gradient to `x`; 0 by default.
        wrap_negative_indices: If false, negative indices are out of range. Slice bounds always
            follow Python's rules.
        out_sharding: The result's layout on a mesh with explicit axes.

    Examples:
        >>> jaxops.get_value([[1, 2, 3], [4, 5, 6]], np.s_[::-1, [0, 2]]).tolist()
        [[4, 6], [1, 3]]
        >>> jax.jit(lambda x: jaxops.get_value(x, x > 15, size=3))(jnp.array([10, 20, 30])).tolist()
        [20, 30, 0]
    """
    policy = index_policy(_OP, mode, wrap_negative_indices)
    x = as_array(_OP, "x", x, _dtypes.MOVABLE)
    fill = as_fill_value(_OP, fill_value, x)
    entries, new_axes = parse(_OP, "index", index, x.shape)
    has_mask = any(isinstance(entry, Mask) for entry in entries)
    if size is not None:
        size = static_size(_OP, "size", size)
        if not has_mask and not any(isinstance(e, TracedSlice) and e.is_traced for e in entries):
            # An eager call pads its slice as a traced one would.
            entries, _ = parse(_OP, "index", index, x.shape, leaves_open=True)
    entries = _sized(entries, None if has_mask else size)
    if any(isinstance(entry, TracedSlice) for entry in entries):
        x, entries = _sliced_symbolically(x, entries, new_axes)

    def run(length: int | None) -> Array:
        return _get_value(policy, entries, x, fill, new_axes, length, out_sharding)

    if not has_mask:
        return run(None)
    selection = Selection(_OP, entries)
    if not selection.is_open and size not in (None, selection.joint[-1]):
        raise ValueError(
            f"{_OP}: size is {size}, but the index arrays beside the mask have length "
            f"{selection.joint[-1]}; leave size out"
        )
    if size is not None or not selection.is_open:
        return run(size)
    counts = [known_count(_OP, "a mask in index", mask) for mask in selection.masks.values()]
    return at_length(run, max(counts) if all(counts) else 0, selection.end - 1)


def _sized(entries: list[Entry], size: int | None) -> list[Entry]:
    """The entries with `size` as the length of the slice that it is for."""
    found = {at: entry for at, entry in enumerate(entries) if isinstance(entry, TracedSlice)}
    traced = [at for at, entry in found.items() if entry.is_traced]
    if size is None and traced:
        raise TypeError(
            f"{_OP}: a slice in index is traced, so the result's length is unknown; write it as "
            "jax.ds(start, size), make its bounds static or, if there is no mask, pass size="
        )
    if size is not None and len(traced or found) != 1:
        raise ValueError(
            f"{_OP}: size needs a mask or one slice with bounds in index, got "
            f"{len(traced or found)} such slices; leave size out, and write traced slices as "
            "jax.ds(start, size)"
        )
    chosen = () if size is None else traced or found
    return [replace(found[at], count=size) if at in chosen else e for at, e in enumerate(entries)]


def _sliced_symbolically(
    x: Array, entries: list[Entry], new_axes: tuple[int, ...]
) -> tuple[Array, list[Entry]]:
    """Apply the slices that still have no length. They lie on symbolic axes, so JAX knows it."""
    done = []
    for axis, entry in Selection(_OP, entries).entries.items():
        if isinstance(entry, TracedSlice) and entry.count is None:
            own = axis - sum(new < axis for new in new_axes)
            x = x[(*[slice(None)] * own, slice(entry.start, entry.stop, entry.known_step))]
            entry = Run(None, 0, x.shape[own], 1)
        done.append(entry)
    return x, done


@checked_jit(operands=2)
def _get_value(
    checks: Checks,
    entries: list[Entry],
    x: Array,
    fill: Any,
    new_axes: tuple[int, ...],
    length: int | None,
    sharding: Any,
) -> Array:
    selection = Selection(_OP, entries)
    shape: Any = tuple(length if count is None else count for count in selection.shape)
    x = jnp.expand_dims(x, new_axes)

    def select(x: Array, fill: Any, entries: list[Entry]) -> Array:
        return checks.finish(read(checks, Selection(_OP, entries), shape, x, fill))

    usual = _usual_sharding(selection, x, shape)
    return with_result_sharding(select, usual if sharding is None else sharding, x, fill, entries)


def _usual_sharding(selection: Selection, x: Array, shape: Shape) -> Any:
    """Axes that are taken whole stay split as in `x`, and those of an index array as in it."""
    split, end = selection.split, selection.end
    counts = zip(selection.slices, (*shape[:split], *shape[end:]), strict=True)
    of_slices = [spec_of(x)[axis] if count == x.shape[axis] else None for axis, count in counts]
    full = [
        spec_of(index) for index in selection.indices.values() if index.shape == shape[split:end]
    ]
    return first_use(*selection.arranged(of_slices, full[0] if full else [None] * (end - split)))
